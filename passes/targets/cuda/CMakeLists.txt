kiln_tablegen(KilnCudaTables Passes.td Passes.h.inc -gen-pass-decls)
kiln_tablegen(KilnCudaDialectTables Dialect.td
  Dialect.h.inc -gen-dialect-decls  Dialect.cpp.inc -gen-dialect-defs
  Attributes.h.inc "-gen-attrdef-decls -attrdefs-dialect=cuda"
  Attributes.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=cuda")

kiln_library(KilnCuda
  SOURCES Codegen.cpp Dialect.cpp DirectReads.cpp HopperInstructions.cpp Instructions.cpp
          KernelKinds.cpp Layout.cpp Overlap.cpp Passes.cpp Siblings.cpp ThreadBlock.cpp ToNvvm.cpp
          # Products
          Attention.cpp Epilogue.cpp FloatAttentionKernel.cpp HalfAttentionKernel.cpp
          MatmulKernel.cpp MatmulTilings.cpp MatvecKernel.cpp SharedTile.cpp WarpProduct.cpp
          # The other kernels
          JoinedRows.cpp LoopKernel.cpp QuantizeKernel.cpp ReduceKernel.cpp Row.cpp RowKernels.cpp
          ScanKernel.cpp ScatterKernel.cpp SortKernel.cpp
  LINK KilnCpu
  DEPENDS KilnCudaTables KilnCudaDialectTables)
