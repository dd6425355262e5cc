kiln_tablegen(KilnLinalgTables Passes.td Passes.h.inc -gen-pass-decls)

kiln_library(KilnLinalg
  SOURCES Composites.cpp Elements.cpp Program.cpp Sequences.cpp States.cpp TensorBuilder.cpp
          Tensors.cpp Windows.cpp
  LINK KilnCodegen KilnWeights
  DEPENDS KilnLinalgTables)
