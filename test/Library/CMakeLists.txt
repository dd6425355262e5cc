kiln_tool(kiln-test-compiler SOURCES CompilerTest.cpp LINK KilnDriver)
