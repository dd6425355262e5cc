kiln_library(KilnVerify SOURCES Comparison.cpp Example.cpp Exploration.cpp RandomResults.cpp Series.cpp
  Original.cpp Verify.cpp
  LINK KilnCompiler KilnReaders)
target_link_libraries(KilnVerify PRIVATE KilnTensorFiles)
