kiln_tool(kiln-compile SOURCES Main.cpp LINK KilnDriver)
