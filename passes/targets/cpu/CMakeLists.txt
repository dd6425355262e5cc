kiln_tablegen(KilnCpuTables Passes.td Passes.h.inc -gen-pass-decls)
kiln_tablegen(KilnCpuDialectTables Dialect.td
  Dialect.h.inc "-gen-dialect-decls -dialect=cpu"  Dialect.cpp.inc "-gen-dialect-defs -dialect=cpu"
  Attributes.h.inc "-gen-attrdef-decls -attrdefs-dialect=cpu"
  Attributes.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=cpu"
  Ops.h.inc -gen-op-decls  Ops.cpp.inc -gen-op-defs)

kiln_library(KilnCpu
  SOURCES Architecture.cpp AttentionKernel.cpp Bands.cpp Codegen.cpp Dialect.cpp KernelKinds.cpp
          KernelLibrary.cpp Layout.cpp LoopKernel.cpp MatmulKernel.cpp MatmulOperands.cpp
          MatmulSchedules.cpp Microkernel.cpp Nibbles.cpp Passes.cpp QuantizeKernel.cpp
          ReduceKernel.cpp RowKernels.cpp ScanKernel.cpp ScatterKernel.cpp Selection.cpp SortKernels.cpp
          Task.cpp Tiles.cpp TransposingKernel.cpp
          Winograd.cpp WinogradKernels.cpp
          Decoding.cpp DecodingKernels.cpp LongLines.cpp Shuffles.cpp VisibleKeys.cpp
          x86/Microkernels.cpp x86/X86.cpp
  LINK KilnCodegen
  DEPENDS KilnCpuTables KilnCpuDialectTables)
