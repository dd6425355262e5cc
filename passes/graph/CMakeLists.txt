kiln_tablegen(KilnGraphTables Passes.td Passes.h.inc -gen-pass-decls)

kiln_library(KilnGraph
  SOURCES
    AttentionRewrites.cpp
    ContractionRewrites.cpp
    Driver.cpp
    Editing.cpp
    Functions.cpp
    Passes.cpp
    QuantizationRewrites.cpp
    Rotation.cpp
    Simplify.cpp
    UpdateRewrites.cpp
    Views.cpp
    user/Broadcasting.cpp
    user/Comparison.cpp
    user/GenericFunction.cpp
    user/Neighbours.cpp
    user/Norms.cpp
    user/Numbers.cpp
    user/Operand.cpp
    user/Outline.cpp
    user/PdllBuilders.cpp
    user/PdllComposites.cpp
    user/PdllConstraints.cpp
    user/PdllFile.cpp
    user/PdllLibrary.cpp
    user/PdllMatcher.cpp
    user/PdllRewrite.cpp
    user/SavedRewrite.cpp
    user/Splice.cpp
    user/SubgraphPattern.cpp
    user/UserRewrite.cpp
  LINK KilnDialect KilnFrontend KilnImportBase KilnPlugin KilnSupport
  DEPENDS KilnGraphTables)

# user/PdllFile.cpp runs this copy, which is installed with the libraries.
find_program(KILN_PDLL mlir-pdll HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
configure_file(${KILN_PDLL} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/mlir-pdll COPYONLY)
