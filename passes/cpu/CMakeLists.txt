kiln_tablegen(KilnCpuTables Passes.td Passes.h.inc -gen-pass-decls)

kiln_library(KilnCpu
  SOURCES AttentionKernel.cpp Codegen.cpp Contractions.cpp
          KernelLibrary.cpp Layout.cpp LoopKernel.cpp MatmulKernel.cpp Passes.cpp ReduceKernel.cpp
          RowKernels.cpp Schedule.cpp SequentialKernels.cpp Target.cpp Tiles.cpp
          WinogradKernels.cpp
  LINK KilnCodegen
  DEPENDS KilnCpuTables)
