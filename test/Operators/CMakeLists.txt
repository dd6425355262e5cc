kiln_tool(kiln-list-operators SOURCES ListOperators.cpp LINK KilnOperators)
