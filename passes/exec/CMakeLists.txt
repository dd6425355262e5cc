kiln_tablegen(KilnExecTables Passes.td Passes.h.inc -gen-pass-decls)

kiln_library(KilnExec
  SOURCES Drawing.cpp Fuse.cpp Grouping.cpp HoistWeights.cpp Outliner.cpp Pack.cpp Passes.cpp
          PlanMemory.cpp Schedule.cpp SharedWeights.cpp Updates.cpp
  LINK KilnExecDialect KilnGraph
  DEPENDS KilnExecTables)
