add_subdirectory(kiln-run)

if(KILN_BUILD_COMPILER)
  add_subdirectory(kiln-import)
endif()
if(KILN_BUILD_COMPILER)
  add_subdirectory(kiln-opt)
endif()
