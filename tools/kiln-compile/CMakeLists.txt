kiln_tool(kiln-compile SOURCES Main.cpp LINK KilnVerify)
add_dependencies(kiln-compile KilnImport)
