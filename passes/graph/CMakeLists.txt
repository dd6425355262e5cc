kiln_tablegen(KilnGraphTables Passes.td Passes.h.inc -gen-pass-decls)

kiln_library(KilnGraph
  SOURCES AttentionRewrites.cpp ContractionRewrites.cpp Driver.cpp Editing.cpp Passes.cpp PdllFile.cpp PdllLibrary.cpp
          QuantizationRewrites.cpp Rotation.cpp Simplify.cpp UpdateRewrites.cpp UserRewrites.cpp
          Views.cpp
  LINK KilnDialect KilnSupport
  DEPENDS KilnGraphTables)

# PdllFile.cpp runs this copy, which is installed with the libraries.
find_program(KILN_PDLL mlir-pdll HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
configure_file(${KILN_PDLL} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/mlir-pdll COPYONLY)
