kiln_tablegen(KilnGraphTables Passes.td Passes.h.inc -gen-pass-decls)

kiln_library(KilnGraph
  SOURCES ContractionRewrites.cpp ElementwiseRewrites.cpp Passes.cpp Simplify.cpp ViewRewrites.cpp
          Views.cpp
  LINK KilnDialect
  DEPENDS KilnGraphTables)
