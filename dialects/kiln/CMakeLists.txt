kiln_tablegen(KilnDialectTables Ops.td
  Dialect.h.inc -gen-dialect-decls  Dialect.cpp.inc -gen-dialect-defs
  Enums.h.inc -gen-enum-decls  Enums.cpp.inc -gen-enum-defs
  Attributes.h.inc "-gen-attrdef-decls -attrdefs-dialect=kiln"
  Attributes.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=kiln"
  Ops.h.inc -gen-op-decls  Ops.cpp.inc -gen-op-defs)
kiln_tablegen(KilnInterfaceTables Interfaces.td
  Interfaces.h.inc -gen-op-interface-decls  Interfaces.cpp.inc -gen-op-interface-defs)

kiln_library(KilnDialect
  SOURCES ArithmeticRewrites.cpp ControlFlowRewrites.cpp DType.cpp Diagnostics.cpp Elements.cpp
          ElementwiseRewrites.cpp Folders.cpp Functions.cpp Graph.cpp Indexing.cpp Interfaces.cpp
          Ops.cpp QuantizationOps.cpp ResultTypes.cpp Rewrite.cpp Signature.cpp Size.cpp
          SizeAtoms.cpp SizeFunctions.cpp SizeText.cpp Symbols.cpp Types.cpp Verifiers.cpp
          Version.cpp ViewRewrites.cpp
  DEPENDS KilnDialectTables KilnInterfaceTables)

kiln_library(KilnWeights SOURCES Weights.cpp LINK KilnDialect)
target_link_libraries(KilnWeights PRIVATE KilnTensorFiles)
