kiln_tablegen(KilnCudaTables Passes.td Passes.h.inc -gen-pass-decls)
kiln_tablegen(KilnCudaDialectTables Dialect.td
  Dialect.h.inc -gen-dialect-decls  Dialect.cpp.inc -gen-dialect-defs
  Attributes.h.inc "-gen-attrdef-decls -attrdefs-dialect=cuda"
  Attributes.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=cuda")

kiln_library(KilnCuda
  SOURCES Codegen.cpp Dialect.cpp DirectReads.cpp Instructions.cpp KernelKinds.cpp Layout.cpp
          Passes.cpp Siblings.cpp ThreadBlock.cpp ToNvvm.cpp
          # Products
          AttentionKernel.cpp MatmulKernel.cpp SharedTile.cpp WarpProduct.cpp
          # The other kernels
          LoopKernel.cpp OrderedKernels.cpp ReduceKernel.cpp RowKernels.cpp
  LINK KilnCpu
  DEPENDS KilnCudaTables KilnCudaDialectTables)
