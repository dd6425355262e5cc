kiln_tool(kiln-test-sizes SOURCES SizeTest.cpp LINK KilnDialect)
