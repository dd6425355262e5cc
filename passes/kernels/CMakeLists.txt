kiln_tablegen(KilnKernelsTables Passes.td Passes.h.inc -gen-pass-decls)

kiln_library(KilnKernels
  SOURCES ChannelsLast.cpp DirectReads.cpp Fuse.cpp GroupNorm.cpp HoistWeights.cpp Indexing.cpp
          Kernel.cpp Layout.cpp Outliner.cpp Passes.cpp PlanMemory.cpp
  LINK KilnGraph
  DEPENDS KilnKernelsTables)
