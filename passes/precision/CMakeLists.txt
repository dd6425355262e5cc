kiln_tablegen(KilnPrecisionTables Passes.td Passes.h.inc -gen-pass-decls)

kiln_library(KilnPrecision
  SOURCES Hazards.cpp MixedPrecision.cpp Narrow64Bit.cpp Overrides.cpp Plan.cpp
          Range.cpp Report.cpp Retyping.cpp Sensitivity.cpp Settings.cpp
          integers/IntegerWeights.cpp integers/Layer.cpp integers/Quantizer.cpp
          integers/SampledRanges.cpp
  LINK KilnGraph KilnSupport KilnWeights
  DEPENDS KilnPrecisionTables)
