kiln_library(KilnCodegen
  SOURCES Approximations.cpp Arithmetic.cpp ByteWeights.cpp ChannelsLast.cpp Conversions.cpp
          ElementEmitter.cpp Emitter.cpp EmitterSizes.cpp GroupNorm.cpp HostProgram.cpp Layout.cpp
          Modules.cpp Number.cpp Pricing.cpp Site.cpp
  LINK KilnExec)
