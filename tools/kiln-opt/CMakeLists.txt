kiln_tool(kiln-opt SOURCES Driver.cpp Main.cpp
  LINK KilnLinalg KilnPrecision KilnCuda KilnFrontend KilnImportBase)
