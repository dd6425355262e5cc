kiln_tool(kiln-opt SOURCES Main.cpp Optimizer.cpp
  LINK KilnImportBase KilnPasses KilnPlugin)
