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

// RUN: kiln-compile %s --output long.kiln && kiln-run long.kiln --describe
// RUN: not bash -c 'ulimit -v 1500000; yes | kiln-opt -' 2>&1 | FileCheck %s --check-prefix=MEMORY
// MEMORY: error: out of memory
// RUN: not bash -c 'ulimit -f 1; kiln-compile %s' 2>&1 | FileCheck %s --check-prefix=LARGE
// LARGE: error: {{.*}}File too large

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
// RUN: kiln-opt %s --kiln-cuda-layout -o laid-out.mlir
// RUN: not kiln-opt laid-out.mlir --kiln-to-cpu 2>&1 | FileCheck %s --check-prefix=GPU
// GPU: needs a graph that no back end has laid out
// RUN: kiln-compile %s --emit=linalg -o linalg.mlir
// RUN: not kiln-compile linalg.mlir 2>&1 | FileCheck %s --check-prefix=FOREIGN
// FOREIGN: Kiln does not compile the 'tensor' dialect
// FOREIGN-NEXT: --emit=linalg writes IR for other compilers

// RUN: not kiln-compile %s --gpu-arch 90 2>&1 | FileCheck %s --check-prefix=ARCH
// ARCH: --gpu-arch needs --target cuda
// RUN: not kiln-compile %s --precision fp32 2>&1 | FileCheck %s --check-prefix=FP32
// FP32: the default, original, keeps the model's own dtypes

func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = kiln.map neg %x : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
