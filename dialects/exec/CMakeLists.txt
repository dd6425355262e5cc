kiln_tablegen(KilnExecDialectTables Ops.td
  Dialect.h.inc "-gen-dialect-decls -dialect=exec"  Dialect.cpp.inc "-gen-dialect-defs -dialect=exec"
  Attributes.h.inc "-gen-attrdef-decls -attrdefs-dialect=exec"
  Attributes.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=exec"
  Types.h.inc "-gen-typedef-decls -typedefs-dialect=exec"
  Types.cpp.inc "-gen-typedef-defs -typedefs-dialect=exec"
  Launch.h.inc -gen-op-interface-decls  Launch.cpp.inc -gen-op-interface-defs
  Ops.h.inc -gen-op-decls  Ops.cpp.inc -gen-op-defs)
kiln_tablegen(KilnTargetTables Target.td
  Target.h.inc -gen-attr-interface-decls  Target.cpp.inc -gen-attr-interface-defs)

kiln_library(KilnExecDialect
  SOURCES Dialect.cpp Kernel.cpp KernelVerifier.cpp Lifetimes.cpp Ownership.cpp ProgramVerifier.cpp
          TensorOps.cpp
  LINK KilnDialect
  DEPENDS KilnExecDialectTables KilnTargetTables)
