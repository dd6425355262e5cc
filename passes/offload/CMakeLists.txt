kiln_tablegen(KilnOffloadTables Passes.td Passes.h.inc -gen-pass-decls)

kiln_library(KilnOffload
  SOURCES Offload.cpp Partition.cpp Passes.cpp Regions.cpp
  LINK KilnGraph KilnWeights
  DEPENDS KilnOffloadTables)
