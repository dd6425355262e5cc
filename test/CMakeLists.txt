add_subdirectory(Fuzz)
add_subdirectory(Runtime)

if(KILN_BUILD_COMPILER)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
  add_subdirectory(${PROJECT_SOURCE_DIR}/bench ${PROJECT_BINARY_DIR}/bench)
endif()
