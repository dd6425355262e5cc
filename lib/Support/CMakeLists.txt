add_library(KilnSupport SHARED CommandLine.cpp Files.cpp Progress.cpp)
target_compile_definitions(KilnSupport PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(KilnSupport PUBLIC MLIR LLVM PRIVATE KilnRuntimeCore)
