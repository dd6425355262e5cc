kiln_library(KilnVerify SOURCES Examples.cpp Verify.cpp LINK KilnCompiler KilnImport)
target_link_libraries(KilnVerify PRIVATE KilnTensorFiles)
