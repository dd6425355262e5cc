kiln_tool(kiln-compile SOURCES Examples.cpp Main.cpp Verify.cpp LINK KilnCompiler KilnImport KilnTensorFiles)
