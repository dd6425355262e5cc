kiln_tablegen(KilnCudaTables Passes.td Passes.h.inc -gen-pass-decls)
kiln_tablegen(KilnCudaDialectTables Dialect.td
  Dialect.h.inc -gen-dialect-decls  Dialect.cpp.inc -gen-dialect-defs
  Attributes.h.inc "-gen-attrdef-decls -attrdefs-dialect=cuda"
  Attributes.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=cuda")

kiln_library(KilnCuda
  SOURCES AttentionKernel.cpp Codegen.cpp Dialect.cpp DirectReads.cpp Instructions.cpp
          KernelKinds.cpp Layout.cpp LoopKernel.cpp MatmulKernel.cpp OrderedKernels.cpp Passes.cpp
          ReduceKernel.cpp RowKernels.cpp SharedTile.cpp Siblings.cpp ThreadBlock.cpp ToNvvm.cpp
          WarpProduct.cpp
  LINK KilnCpu
  DEPENDS KilnCudaTables KilnCudaDialectTables)
