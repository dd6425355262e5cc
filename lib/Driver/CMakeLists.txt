kiln_library(KilnDriver SOURCES Job.cpp Library.cpp LINK KilnVerify KilnPasses)
add_dependencies(KilnDriver KilnImport)
