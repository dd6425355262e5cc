kiln_tool(kiln-opt SOURCES Driver.cpp Main.cpp
  LINK KilnLinalg KilnPrecision KilnCpu KilnFrontend KilnImportBase)
