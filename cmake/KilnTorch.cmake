# Finds LibTorch under CMAKE_PREFIX_PATH and defines the target Kiln::Torch.
#
# The prefix may be a conda environment, a virtual environment, torch's package folder, its
# `torch.utils.cmake_prefix_path`, or an unpacked LibTorch. Torch's own CMake package is not used:
# in a CUDA build it demands the CUDA toolkit, and Kiln needs only the CPU libraries.

set(torch_roots)
if(SKBUILD)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import torch; print(torch.__path__[0])"
                  OUTPUT_VARIABLE package OUTPUT_STRIP_TRAILING_WHITESPACE)
  # conda keeps LibTorch at the environment's root.
  set(torch_roots "${package}" "${package}/../../../..")
endif()
foreach(prefix IN LISTS CMAKE_PREFIX_PATH)
  file(GLOB packages "${prefix}/lib/python3*/site-packages/torch")
  list(APPEND torch_roots "${prefix}" ${packages} "${prefix}/../..")
endforeach()

find_path(KILN_TORCH_INCLUDE_DIR torch/csrc/jit/api/module.h
  HINTS ${torch_roots} PATH_SUFFIXES include)
if(NOT KILN_TORCH_INCLUDE_DIR)
  message(FATAL_ERROR "LibTorch was not found. Add the environment that has torch, or torch's own "
                      "folder, to CMAKE_PREFIX_PATH; or set KILN_BUILD_COMPILER=OFF.")
endif()

# The libraries must belong to the headers.
cmake_path(GET KILN_TORCH_INCLUDE_DIR PARENT_PATH torch_root)
find_library(KILN_TORCH_CPU_LIBRARY torch_cpu PATHS "${torch_root}/lib" NO_DEFAULT_PATH REQUIRED)
find_library(KILN_C10_LIBRARY c10 PATHS "${torch_root}/lib" NO_DEFAULT_PATH REQUIRED)
cmake_path(GET KILN_TORCH_CPU_LIBRARY PARENT_PATH KILN_TORCH_LIBRARY_DIR)
set(KILN_TORCH_LIBRARY_DIR ${KILN_TORCH_LIBRARY_DIR} CACHE INTERNAL "")

file(STRINGS ${KILN_TORCH_INCLUDE_DIR}/torch/headeronly/version.h torch_version
  REGEX "\"[0-9]+\\.[0-9]+\\.[0-9]+")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" torch_version "${torch_version}")
set(KILN_TORCH_VERSION ${torch_version} CACHE INTERNAL "")

add_library(Kiln::Torch INTERFACE IMPORTED GLOBAL)
target_include_directories(Kiln::Torch SYSTEM INTERFACE
  "${KILN_TORCH_INCLUDE_DIR}" "${KILN_TORCH_INCLUDE_DIR}/torch/csrc/api/include")
target_link_libraries(Kiln::Torch INTERFACE "${KILN_TORCH_CPU_LIBRARY}" "${KILN_C10_LIBRARY}")
