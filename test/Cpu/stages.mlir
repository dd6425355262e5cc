// RUN: not kiln-opt %s --kiln-cpu-codegen 2>&1 | FileCheck %s --check-prefix=LAYOUT
// LAYOUT: --kiln-cpu-codegen needs a CPU: run --kiln-cpu-layout first

// RUN: not kiln-opt %s --kiln-cpu-layout=cpu=z80 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: unknown CPU 'z80'

// RUN: not kiln-opt %s --kiln-cpu-layout --kiln-to-linalg 2>&1 | FileCheck %s --check-prefix=LATE
// LATE: --kiln-to-linalg takes a graph that no back end has laid out

// Each stage's output can be read back, and the pipeline ends in the LLVM dialect.
// RUN: kiln-opt %s --kiln-cpu-layout | kiln-opt --kiln-hoist-weights | kiln-opt --kiln-fuse \
// RUN:   | kiln-opt --kiln-plan-memory | kiln-opt --kiln-cpu-codegen | FileCheck %s
// RUN: kiln-opt %s --kiln-to-cpu | kiln-opt | FileCheck %s --check-prefixes=CHECK,LLVM
// CHECK: exec.program private @forward({{.*}}kiln.entry = "kiln_code_0"
// CHECK: module attributes {kiln.role = "code"}
// LLVM: llvm.func @kiln_code_0

!m = tensor<4x4xf32>
func.func @forward(%x: !m) -> !m {
  %0 = kiln.matmul %x, %x : (!m, !m) -> !m
  return %0 : !m
}
