kiln_tablegen(KilnInspectionTables Passes.td Passes.h.inc -gen-pass-decls)

kiln_library(KilnInspection
  SOURCES Describe.cpp ExtractWeights.cpp Passes.cpp Values.cpp
  LINK KilnExec KilnTsDialect
  DEPENDS KilnInspectionTables)
