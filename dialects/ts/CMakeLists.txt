kiln_tablegen(KilnTsGenerated Ops.td
  Dialect.h.inc "-gen-dialect-decls -dialect=ts"
  Dialect.cpp.inc "-gen-dialect-defs -dialect=ts"
  Types.h.inc "-gen-typedef-decls -typedefs-dialect=ts"
  Types.cpp.inc "-gen-typedef-defs -typedefs-dialect=ts"
  Ops.h.inc -gen-op-decls
  Ops.cpp.inc -gen-op-defs)

kiln_library(KilnTsDialect SOURCES Ops.cpp LINK KilnDialect DEPENDS KilnTsGenerated)
