# What goes into share/doc/kiln: the manual, and the notices of the libraries that each component
# has inside it, whether as headers or as archives.

install(FILES README.md DESTINATION share/doc/kiln COMPONENT runtime)
install(DIRECTORY docs DESTINATION share/doc/kiln COMPONENT runtime)

install(SCRIPT cmake/CopyNotices.cmake ALL_COMPONENTS)
install(CODE "kiln_copy_notices_of_packages(
  libflatbuffers-dev libstdc++6 libxxhash-dev nlohmann-json3-dev zlib1g-dev)" COMPONENT runtime)

# kiln_install_python_notice(<distribution> <install option>...)
function(kiln_install_python_notice distribution)
  execute_process(COMMAND ${Python_EXECUTABLE} -c [[
import importlib.metadata, sys
files = importlib.metadata.files(sys.argv[1])
print(*(f.locate() for f in files if f.parent.name == "licenses" and len(f.parts) == 3), sep=";")
]] ${distribution} OUTPUT_VARIABLE notices OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT notices)
    set(notices LICENSE-of-${distribution})
  endif()
  foreach(notice IN LISTS notices)
    cmake_path(GET notice STEM kind)
    install(CODE "kiln_copy_notice(\"${notice}\" ${distribution}-${kind})" ${ARGN})
  endforeach()
endfunction()

if(KILN_BUILD_COMPILER)
  install(DIRECTORY docs DESTINATION share/doc/kiln COMPONENT compiler)
  install(CODE "kiln_copy_notices_of_packages(
    liblld-${LLVM_VERSION_MAJOR}-dev libmlir-${LLVM_VERSION_MAJOR}-dev)" COMPONENT compiler)
  # LibTorch is not carried, but its headers and its operators' schemas are compiled in.
  kiln_install_python_notice(torch COMPONENT compiler)
endif()

if(TARGET KilnPython)
  kiln_install_python_notice(nanobind COMPONENT wheel EXCLUDE_FROM_ALL)
  # nanobind has a copy of this library, whose notice is its header's first comment.
  file(READ ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h header)
  string(FIND "${header}" "*/" end)
  string(SUBSTRING "${header}" 0 ${end} notice)
  file(WRITE ${PROJECT_BINARY_DIR}/robin-map.txt "${notice}*/\n")
  install(FILES ${PROJECT_BINARY_DIR}/robin-map.txt DESTINATION share/doc/kiln/licenses
    COMPONENT wheel EXCLUDE_FROM_ALL)
endif()
