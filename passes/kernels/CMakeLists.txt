kiln_tablegen(KilnKernelsTables Passes.td Passes.h.inc -gen-pass-decls)

kiln_library(KilnKernels
  SOURCES Fuse.cpp HoistWeights.cpp Indexing.cpp Kernel.cpp Outliner.cpp Passes.cpp PlanMemory.cpp
  LINK KilnGraph
  DEPENDS KilnKernelsTables)
