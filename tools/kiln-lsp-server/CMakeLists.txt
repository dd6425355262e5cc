kiln_tool(kiln-lsp-server SOURCES Main.cpp LINK KilnPasses KilnSupport)
