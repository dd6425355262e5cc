// RUN: rm -rf %t && mkdir %t && cd %t

// RUN: kiln-compile %s --cpu x86-64-v2 2>&1 | FileCheck %s --check-prefix=WROTE
// RUN: kiln-run usage.kiln --describe | FileCheck %s --check-prefix=DESCRIBE
// WROTE: wrote usage.kiln, which needs an x86-64-v2 CPU
// DESCRIBE: "name": "input0"

// RUN: kiln-compile %s --emit=kiln | FileCheck %s --check-prefix=KILN
// KILN: kiln.map neg
// RUN: kiln-compile %s --emit=linalg | FileCheck %s --check-prefix=LINALG
// LINALG: arith.negf
// RUN: kiln-compile %s --emit=llvm | FileCheck %s --check-prefix=LLVM
// LLVM: fneg <4 x float>

// RUN: not kiln-compile %s --cpu z80 2>&1 | FileCheck %s --check-prefix=CPU
// CPU: unknown CPU 'z80'
// RUN: cp %s copy.mlir && not kiln-compile copy.mlir -o ./copy.mlir 2>&1 | FileCheck %s --check-prefix=SAME
// SAME: -o names the model itself
// RUN: not kiln-compile %s -o missing/out.kiln 2>&1 | FileCheck %s --check-prefix=FOLDER
// FOLDER: missing/out.kiln{{.*}}No such file or directory

// RUN: sed 's/^\(func.*\) {$/\1 attributes {kiln.nesting = "none"} {/' %s > nesting.mlir
// RUN: not kiln-compile nesting.mlir 2>&1 | FileCheck %s --check-prefix=NESTING
// RUN: not ls nesting.kiln
// NESTING: kiln.nesting does not have a leaf for each output

// RUN: kiln-opt %s --kiln-to-cpu -o lowered.mlir
// RUN: not kiln-compile lowered.mlir 2>&1 | FileCheck %s --check-prefix=LOWERED
// LOWERED: this IR is already lowered

func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = kiln.map neg %x : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
