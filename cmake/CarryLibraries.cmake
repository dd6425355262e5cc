# At install time, copies the libraries in `carried`, and those that they need and that not every
# Linux has. A wheel holds no links, so each is copied under the name that the loader asks for.

file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${carried} RESOLVED_DEPENDENCIES_VAR needed
  CONFLICTING_DEPENDENCIES_PREFIX conflicting
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|z|stdc\\+\\+)\\.so")
set(destination "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/kiln")
file(MAKE_DIRECTORY "${destination}")
foreach(library IN LISTS carried needed)
  cmake_path(GET library FILENAME name)
  file(COPY_FILE "${library}" "${destination}/${name}" ONLY_IF_DIFFERENT)
endforeach()

# Their licences ask to go with them.
include(${CMAKE_CURRENT_LIST_DIR}/CopyNotices.cmake)
foreach(library IN LISTS carried needed)
  file(REAL_PATH "${library}" path)
  cmake_path(GET path FILENAME name)
  execute_process(COMMAND dpkg-query --search "*/${name}" OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  if(NOT package)
    set(package ${name})
  endif()
  kiln_copy_notices_of_packages(${package})
endforeach()
