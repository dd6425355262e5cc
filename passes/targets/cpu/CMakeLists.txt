kiln_tablegen(KilnCpuTables Passes.td Passes.h.inc -gen-pass-decls)
kiln_tablegen(KilnCpuDialectTables Dialect.td
  Dialect.h.inc "-gen-dialect-decls -dialect=cpu"  Dialect.cpp.inc "-gen-dialect-defs -dialect=cpu"
  Attributes.h.inc "-gen-attrdef-decls -attrdefs-dialect=cpu"
  Attributes.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=cpu"
  Ops.h.inc -gen-op-decls  Ops.cpp.inc -gen-op-defs)

kiln_library(KilnCpu
  SOURCES Architecture.cpp AttentionKernel.cpp AttentionSchedules.cpp Bands.cpp Codegen.cpp
          Decoding.cpp DecodingKernels.cpp Dialect.cpp KernelKinds.cpp KernelLibrary.cpp
          Layout.cpp LongLines.cpp LoopKernel.cpp MatmulKernel.cpp MatmulOperands.cpp
          MatmulSchedules.cpp Microkernel.cpp Nibbles.cpp Passes.cpp Polls.cpp QuantizeKernel.cpp
          ReduceKernel.cpp RowKernels.cpp ScanKernel.cpp ScatterKernel.cpp Selection.cpp
          Shuffles.cpp SortKernels.cpp Tables.cpp Task.cpp TileSoftmax.cpp Tiles.cpp
          TransposingKernel.cpp Variants.cpp VisibleKeys.cpp Winograd.cpp WinogradKernels.cpp
          aarch64/AArch64.cpp aarch64/Microkernels.cpp x86/Microkernels.cpp x86/X86.cpp
  LINK KilnCodegen
  DEPENDS KilnCpuTables KilnCpuDialectTables)
target_link_libraries(KilnCpu PRIVATE KilnRuntimeCore)
