kiln_library(KilnVerify SOURCES Comparison.cpp Example.cpp Exploration.cpp Series.cpp Verify.cpp
  LINK KilnCompiler KilnReaders)
target_link_libraries(KilnVerify PRIVATE KilnTensorFiles)
