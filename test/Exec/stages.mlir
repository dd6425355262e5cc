// RUN: not kiln-opt %s --kiln-fuse 2>&1 | FileCheck %s --check-prefix=FUSE
// FUSE: --kiln-fuse needs a layout for this op: run --kiln-cpu-layout first

// RUN: not kiln-opt %s --kiln-plan-memory 2>&1 | FileCheck %s --check-prefix=KERNELS
// RUN: not kiln-opt %s --kiln-cpu-layout --kiln-schedule 2>&1 | FileCheck %s --check-prefix=KERNELS
// KERNELS: needs kernels: run --kiln-fuse first

// RUN: kiln-opt %s --kiln-cpu-layout=cpu=x86-64-v2 --kiln-fuse -o %t.fused.mlir
// RUN: not kiln-opt %t.fused.mlir --kiln-pack 2>&1 | FileCheck %s --check-prefix=SCHEDULE
// SCHEDULE: --kiln-pack needs schedules: run --kiln-schedule first
// RUN: not kiln-opt %t.fused.mlir --kiln-schedule --kiln-cpu-codegen 2>&1 | FileCheck %s --check-prefix=PACK
// PACK: --kiln-cpu-codegen needs {{packed operands: run --kiln-pack|a plan: run --kiln-plan-memory}} first
// RUN: not kiln-opt %t.fused.mlir --kiln-schedule --kiln-pack --kiln-cpu-codegen 2>&1 \
// RUN:   | FileCheck %s --check-prefix=PLAN
// PLAN: --kiln-cpu-codegen needs a plan: run --kiln-plan-memory first
// RUN: not kiln-opt %s --kiln-to-cpu --kiln-schedule 2>&1 | FileCheck %s --check-prefix=LOWERED
// LOWERED: --kiln-schedule needs programs with bodies

// RUN: sed 's/attributes {exec.target.*} {$/{/' %t.fused.mlir > %t.bare.mlir
// RUN: not kiln-opt %t.bare.mlir --kiln-schedule 2>&1 | FileCheck %s --check-prefix=TARGET
// TARGET: --kiln-schedule needs a target
// RUN: not kiln-compile %t.bare.mlir -o %t.kiln 2>&1 | FileCheck %s --check-prefix=BARE
// BARE: this IR is already fused, but for no target

// Flags cannot change what the layout settled.
// RUN: kiln-compile %t.fused.mlir --cpu x86-64-v2 -o %t.kiln
// RUN: not kiln-compile %t.fused.mlir --target cuda-sim -o %t.kiln 2>&1 | FileCheck %s --check-prefix=OTHER
// OTHER: already laid out for --target cpu, on an x86-64-v2 CPU
// RUN: not kiln-compile %t.fused.mlir --precision fp16 -o %t.kiln 2>&1 | FileCheck %s --check-prefix=HALF
// HALF: already laid out in another precision
// RUN: not kiln-compile %t.fused.mlir --emit=kiln 2>&1 | FileCheck %s --check-prefix=BACK
// BACK: cannot become a plain graph again
// RUN: kiln-compile %t.fused.mlir --disable-rewrites winograd -o %t.kiln 2>&1 | FileCheck %s --check-prefix=LATE
// LATE: warning: this IR is already laid out

// Each stage's output can be read back, and a second run of the passes changes nothing.
// RUN: kiln-opt %s --kiln-cpu-layout | kiln-opt --kiln-hoist-weights | kiln-opt --kiln-fuse \
// RUN:   | kiln-opt --kiln-schedule | kiln-opt --kiln-pack | kiln-opt --kiln-plan-memory > %t.once
// RUN: kiln-opt %t.once --kiln-to-exec | diff - %t.once

!m = tensor<4x4xf32>
func.func @forward(%x: !m) -> !m {
  %0 = kiln.matmul %x, %x : (!m, !m) -> !m
  return %0 : !m
}
