kiln_tablegen(KilnLinalgTables Passes.td Passes.h.inc -gen-pass-decls)

kiln_library(KilnLinalg
  SOURCES Composites.cpp Elements.cpp Program.cpp Tensors.cpp
  LINK KilnCodegen KilnWeights
  DEPENDS KilnLinalgTables)
