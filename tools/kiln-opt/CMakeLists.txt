kiln_tool(kiln-opt SOURCES Driver.cpp Main.cpp
  LINK KilnImportBase KilnPasses KilnPlugin)
