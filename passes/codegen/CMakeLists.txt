kiln_library(KilnCodegen
  SOURCES Approximations.cpp Arithmetic.cpp Conversions.cpp Emitter.cpp EmitterSizes.cpp
          Evaluator.cpp HostProgram.cpp Modules.cpp Number.cpp
  LINK KilnKernels)
