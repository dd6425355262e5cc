add_subdirectory(kiln-run)

if(KILN_BUILD_COMPILER)
  add_subdirectory(kiln-compile)
  add_subdirectory(kiln-import)
  add_subdirectory(kiln-lsp-server)
  add_subdirectory(kiln-opt)
endif()
