// DEFINE: %{plugin} = --plugin %build/lib/libKilnChipPlugin.so
// DEFINE: %{compile} = kiln-compile %s %{plugin} --emit=kiln -o %t.mlir

// A region's bytes, here "tanhadd", are its kernel's first input.
// RUN: env CHIP_TAKES=tanh,add %{compile}
// RUN: FileCheck %s < %t.mlir
// CHECK: %[[BYTES:.*]] = kiln.read @chip_run_0.bytes : tensor<7xui8>
// CHECK-NEXT: %[[SUM:.*]] = kiln.extern "chip_run"(%[[BYTES]], %arg0)
// CHECK-NEXT: kiln.map exp %[[SUM]]
// CHECK: kiln.param @chip_run_0.bytes names []
// CHECK-NOT: func.func

// From there on, the plugin is not needed.
// RUN: kiln-compile %t.mlir -o %t.kiln
// RUN: grep -c tanhadd %t.kiln
// RUN: not kiln-run %t.kiln --bench 1 2>&1 | FileCheck %s --check-prefix=KERNEL
// KERNEL: the model calls the external kernel 'chip_run'

// RUN: env CHIP_TAKES=tanh,add CHIP_DOES=decline %{compile}
// RUN: FileCheck %s --check-prefix=DECLINED --implicit-check-not=chip_run < %t.mlir
// DECLINED: kiln.map tanh
// DECLINED-NEXT: kiln.map add

// RUN: env CHIP_TAKES=tanh CHIP_DOES=throw not %{compile} 2>&1 | FileCheck %s --check-prefix=THROWS
// THROWS: error: the accelerator 'chip_run' threw: out of tiles

// RUN: env CHIP_TAKES=tanh CHIP_DOES=report not %{compile} 2>&1 | FileCheck %s --check-prefix=REPORTS
// REPORTS: offload.mlir:{{.*}}: error: the chip cannot do this

// kiln-compile resumes from regions, and then needs their accelerator.
// RUN: env CHIP_TAKES=tanh,add kiln-opt %s %{plugin} --kiln-partition -o %t.regions.mlir
// RUN: kiln-compile %t.regions.mlir %{plugin} --emit=kiln -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: not kiln-compile %t.regions.mlir -o %t.kiln 2>&1 | FileCheck %s --check-prefix=ABSENT
// ABSENT: error: no plugin has added the accelerator 'chip_run': load it with --plugin
// RUN: not kiln-opt %t.regions.mlir --kiln-to-cpu 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: error: --kiln-cpu-layout needs core ops alone: run --kiln-partition and --kiln-offload first

// A pass takes its options as in kiln-opt, and may build ops of the plugin's dialect.
// RUN: %{compile} --chip-fuse=function=exp
// RUN: FileCheck %s --check-prefix=FUSED < %t.mlir
// FUSED: kiln.read @chip_run_0.bytes : tensor<5xui8>
// RUN: kiln-opt %s %{plugin} --chip-fuse=function=exp -o %t.chip.mlir
// RUN: kiln-compile %t.chip.mlir %{plugin} --emit=kiln -o %t.mlir
// RUN: FileCheck %s --check-prefix=FUSED < %t.mlir
// RUN: not kiln-opt %t.chip.mlir %{plugin} --kiln-to-cpu 2>&1 | FileCheck %s --check-prefix=EARLY

// RUN: kiln-compile %{plugin} --help | FileCheck %s --check-prefix=HELP
// HELP: --chip-fuse{{.*}}Turn a function into chip.fused
// RUN: not %{compile} --chip-fuse=tile=4 2>&1 | FileCheck %s --check-prefix=OPTION
// OPTION: error: --chip-fuse cannot take 'tile=4'

// RUN: env CHIP_DOES=decline not %{compile} --chip-fuse=function=exp 2>&1 | FileCheck %s --check-prefix=LEFT
// LEFT: error: no accelerator took 'chip.fused', and Kiln compiles only its own ops

// RUN: env SPARE_SYMBOL=chip_run not %{compile} 2>&1 | FileCheck %s --check-prefix=TWICE
// TWICE: its accelerator 'chip_run' has the symbol of another
// RUN: env SPARE_SYMBOL=a.b not %{compile} 2>&1 | FileCheck %s --check-prefix=SYMBOL
// SYMBOL: its accelerator 'a.b' needs the name of a C function as its symbol

!v = tensor<4xf32>
func.func @forward(%x: !v) -> !v {
  %0 = kiln.map tanh %x : (!v) -> !v
  %1 = kiln.map add %0, %x : (!v, !v) -> !v
  %2 = kiln.map exp %1 : (!v) -> !v
  return %2 : !v
}
