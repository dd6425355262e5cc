kiln_tablegen(KilnCudaTables Passes.td Passes.h.inc -gen-pass-decls)

kiln_library(KilnCuda
  SOURCES AttentionKernel.cpp Block.cpp Codegen.cpp Instructions.cpp Layout.cpp LoopKernel.cpp
          MatmulKernel.cpp OrderedKernels.cpp Passes.cpp ReduceKernel.cpp RowKernels.cpp
          SharedTile.cpp Siblings.cpp Target.cpp ToNvvm.cpp WarpProduct.cpp
  LINK KilnCpu
  DEPENDS KilnCudaTables)
