// DEFINE: %{kernels} = --kernels %build/lib/libKilnTestKernels.so

// Equal calls are merged, an unused one is dropped, and what depends on weights is prepared.
// RUN: kiln-compile %s --emit=exec -o %t.exec.mlir
// RUN: FileCheck %s --implicit-check-not=exec.dispatch --implicit-check-not=exec.call < %t.exec.mlir
// CHECK-LABEL: exec.program @forward
// CHECK-DAG: %[[OUTPUT:.*]] = exec.output_buffer 0
// CHECK-DAG: %[[W:.*]] = kiln.read @weight_{{.*}} : tensor<4xf32>
// CHECK-DAG: %[[OFFSET:.*]] = kiln.read @weight_{{.*}} : tensor<f64>
// CHECK: %[[X:.*]] = exec.call "scale"(%arg0, %[[W]], %[[OFFSET]]) into(
// CHECK: exec.call "add_norm"(%[[X]], %[[X]]) into(%{{.*}}, %[[OUTPUT]])
// CHECK: exec.program private @prepare_0
// CHECK: exec.dispatch
// CHECK: exec.program private @prepare_1
// CHECK: exec.dispatch

// RUN: kiln-compile %t.exec.mlir -o %t.kiln %{kernels}
// RUN: kiln-run %t.kiln %{kernels} --profile | FileCheck %s --check-prefix=PROFILE
// PROFILE-DAG: scale
// PROFILE-DAG: add_norm

// RUN: kiln-compile %s --emit=dot | FileCheck %s --check-prefix=DOT
// DOT: label="call add_norm"

// RUN: not kiln-compile %s -o %t.kiln --target cuda-sim 2>&1 | FileCheck %s --check-prefix=GPU
// GPU: error: the external kernel 'scale' works in the host's memory, so it needs --target cpu

// RUN: not kiln-compile %s --emit=linalg 2>&1 | FileCheck %s --check-prefix=LINALG
// LINALG: error: {{.*}}external kernel 'scale'

// RUN: not kiln-compile %s -o %t.kiln --kernels absent.so 2>&1 | FileCheck %s --check-prefix=ABSENT
// ABSENT: error: cannot load the kernels 'absent.so'

// What the library only depends on is not supplied, and nor is what the process has, or a variable.
// RUN: sed 's/"scale"/"sqrt"/; s/"add_norm"/"not_a_function"/' %s > %t.foreign.mlir
// RUN: not kiln-compile %t.foreign.mlir -o %t.kiln %{kernels} 2>&1 | FileCheck %s --check-prefix=FOREIGN
// RUN: kiln-compile %t.foreign.mlir -o %t.kiln
// RUN: not kiln-run %t.kiln %{kernels} --bench 1 2>&1 | FileCheck %s --check-prefix=FOREIGN
// FOREIGN: error: the model calls the external kernels 'not_a_function', 'sqrt', which none of the given libraries defines

// RUN: sed 's/"add_norm"/"lend"/' %s > %t.lend.mlir
// RUN: kiln-compile %t.lend.mlir -o %t.kiln
// RUN: not kiln-run %t.kiln %{kernels} --bench 1 2>&1 | FileCheck %s --check-prefix=LEND
// LEND: error: the external kernel 'lend' changed an output's `data`

kiln.param @w names ["w"] = dense<[1.0, 2.0, 3.0, 4.0, 5.0]> : tensor<5xf32>

func.func @forward(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %all = kiln.read @w : tensor<5xf32>
  %w = kiln.slice %all dim 0 start <1> step <1> : (tensor<5xf32>) -> tensor<4xf32>
  %half = kiln.constant 0.5 : f64 -> tensor<f64>
  %a = kiln.extern "scale"(%x, %w, %half) : (tensor<2x4xf32>, tensor<4xf32>, tensor<f64>) -> tensor<2x4xf32>
  %b = kiln.extern "scale"(%x, %w, %half) : (tensor<2x4xf32>, tensor<4xf32>, tensor<f64>) -> tensor<2x4xf32>
  %unused = kiln.extern "picky"(%x) : (tensor<2x4xf32>) -> tensor<2x4xf32>
  %c:2 = kiln.extern "add_norm"(%a, %b) : (tensor<2x4xf32>, tensor<2x4xf32>) -> (tensor<2x4xf32>, tensor<2x4xf32>)
  return %c#1 : tensor<2x4xf32>
}
