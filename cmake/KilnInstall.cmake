# What `cmake --install` and CPack give. The components are `runtime`, which needs no LLVM or
# LibTorch, and `compiler`; `wheel` holds what the Python package adds to them.

include(CMakePackageConfigHelpers)

set(package_dir lib/cmake/Kiln)
set(private_libraries lib/kiln)

set_target_properties(kiln_runtime PROPERTIES EXPORT_NAME runtime)
target_include_directories(kiln_runtime INTERFACE $<INSTALL_INTERFACE:include>)
install(TARGETS kiln_runtime EXPORT KilnRuntimeTargets DESTINATION lib COMPONENT runtime)
# It would be most of a wheel's size.
if(NOT SKBUILD)
  set_target_properties(kiln_runtime_static PROPERTIES EXPORT_NAME runtime_static)
  target_include_directories(kiln_runtime_static INTERFACE $<INSTALL_INTERFACE:include>)
  install(TARGETS kiln_runtime_static EXPORT KilnRuntimeTargets DESTINATION lib COMPONENT runtime)
endif()
install(TARGETS kiln_simulator DESTINATION ${private_libraries} COMPONENT runtime)
install(TARGETS kiln-run DESTINATION bin COMPONENT runtime)
install(FILES include/kiln/runtime.h DESTINATION include/kiln COMPONENT runtime)
install(EXPORT KilnRuntimeTargets NAMESPACE Kiln:: DESTINATION ${package_dir} COMPONENT runtime)

configure_package_config_file(cmake/KilnConfig.cmake.in KilnConfig.cmake
  INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(KilnConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/KilnConfig.cmake ${PROJECT_BINARY_DIR}/KilnConfigVersion.cmake
  DESTINATION ${package_dir} COMPONENT runtime)

# kiln_targets_under(<result> <type> <folder>...)
function(kiln_targets_under result type)
  set(found)
  while(ARGN)
    list(POP_FRONT ARGN folder)
    get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
    get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
    list(APPEND ARGN ${children})
    foreach(target IN LISTS targets)
      get_target_property(target_type ${target} TYPE)
      if(target_type STREQUAL type)
        list(APPEND found ${target})
      endif()
    endforeach()
  endwhile()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

if(KILN_BUILD_COMPILER)
  set(folders dialects passes lib/Compiler lib/Driver lib/Import lib/Plugin lib/Support lib/Verify)
  kiln_targets_under(libraries SHARED_LIBRARY ${folders})
  kiln_targets_under(tools EXECUTABLE tools)
  list(REMOVE_ITEM tools kiln-run)

  # A wheel carries LLVM, and its launcher finds LibTorch. LibTorch comes before LLVM because it may
  # need the newer C++ library that lies beside it.
  if(NOT SKBUILD)
    set(dependencies ${KILN_TORCH_LIBRARY_DIR} ${LLVM_LIBRARY_DIR})
  endif()
  set_property(TARGET ${tools} PROPERTY INSTALL_RPATH $ORIGIN/../${private_libraries} ${dependencies})
  set_property(TARGET ${libraries} PROPERTY INSTALL_RPATH $ORIGIN ${dependencies})
  foreach(library IN LISTS libraries)
    string(REGEX REPLACE "^Kiln" "" name ${library})
    set_target_properties(${library} PROPERTIES EXPORT_NAME ${name})
    target_compile_features(${library} INTERFACE cxx_std_20)
    target_include_directories(${library} SYSTEM INTERFACE
      $<INSTALL_INTERFACE:include> $<INSTALL_INTERFACE:include/kiln/compiler>
      "$<INSTALL_INTERFACE:${MLIR_INCLUDE_DIRS}>")
  endforeach()
  # Kiln::Compiler is the library of kiln/compiler.h.
  set_target_properties(KilnCompiler PROPERTIES EXPORT_NAME Backends)
  set_target_properties(KilnDriver PROPERTIES EXPORT_NAME Compiler)
  install(TARGETS ${tools} DESTINATION bin COMPONENT compiler)
  install(TARGETS ${libraries} EXPORT KilnCompilerTargets
    DESTINATION ${private_libraries} COMPONENT compiler)
  install(PROGRAMS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/mlir-pdll
    DESTINATION ${private_libraries} COMPONENT compiler)
  install(DIRECTORY include/kiln ${PROJECT_BINARY_DIR}/kiln DESTINATION include COMPONENT compiler
    PATTERN runtime.h EXCLUDE)
  install(EXPORT KilnCompilerTargets NAMESPACE Kiln:: DESTINATION ${package_dir} COMPONENT compiler)
  # The public headers include these.
  install(DIRECTORY dialects ${PROJECT_BINARY_DIR}/dialects
    DESTINATION include/kiln/compiler COMPONENT compiler
    FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td
    PATTERN CMakeFiles EXCLUDE PATTERN operators EXCLUDE)

  file(CONFIGURE OUTPUT torch-version.txt CONTENT "${KILN_TORCH_VERSION}\n")
  install(FILES ${PROJECT_BINARY_DIR}/torch-version.txt
    DESTINATION ${private_libraries} COMPONENT compiler)

  install(CODE "set(carried \"$<TARGET_FILE:MLIR>\")" COMPONENT wheel EXCLUDE_FROM_ALL)
  install(SCRIPT cmake/CarryLibraries.cmake COMPONENT wheel EXCLUDE_FROM_ALL)
endif()

if(TARGET KilnPython)
  install(TARGETS KilnPython DESTINATION . COMPONENT wheel EXCLUDE_FROM_ALL)
endif()

include(KilnDocuments)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_NAME kiln)
set(CPACK_STRIP_FILES ON)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
