# Assembles the importable package in <build>/python/kiln.

# Without Python_EXECUTABLE, an environment on CMAKE_PREFIX_PATH is searched first.
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET HINTS ${nanobind_folder})
endif()
if(NOT nanobind_FOUND)
  message(STATUS "Skipping the Python package: it needs Python's headers and nanobind")
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/kiln)
file(MAKE_DIRECTORY ${package})
set(sources ${CMAKE_CURRENT_SOURCE_DIR}/kiln)
file(GLOB names CONFIGURE_DEPENDS RELATIVE ${sources} ${sources}/*.py ${sources}/*.pyi)
foreach(name IN LISTS names ITEMS py.typed)
  file(CREATE_LINK ${sources}/${name} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../bin ${package}/bin SYMBOLIC)
# torch.compile finds its back ends by the entry points of what is installed.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/kiln-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: kiln\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\nkiln = kiln._backend:backend\n")

nanobind_add_module(KilnPython NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN kiln
                    src/Arrays.cpp src/Module.cpp)
target_link_libraries(KilnPython PRIVATE KilnRuntimeApi)
# Loading the system's libstdc++ would keep a later `import torch` from getting a newer one.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/src/Exports.map)
target_link_options(KilnPython PRIVATE
  -static-libstdc++ LINKER:--version-script=${exports} LINKER:--gc-sections)
set_target_properties(KilnPython PROPERTIES
  OUTPUT_NAME _runtime LIBRARY_OUTPUT_DIRECTORY ${package} LINK_DEPENDS ${exports})
# In a wheel, and in the build tree.
kiln_find_simulator_in(KilnPython $ORIGIN/lib/kiln $ORIGIN/../../lib/kiln)
