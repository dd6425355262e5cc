// RUN: kiln-opt %s --split-input-file --kiln-cuda-layout --kiln-to-exec --kiln-cuda-codegen \
// RUN:   | FileCheck %s --implicit-check-not=gpu.func

!a = tensor<2x1000000xf32>
// CHECK-LABEL: @long_lines
// CHECK: gpu.func @reduce_0_step0(
// CHECK: gpu.func @reduce_0_step1(
// CHECK: gpu.func @scan_0_step0(
// CHECK: gpu.func @scan_0_step1(
// CHECK-COUNT-6: gpu.func @argsort_0_step
func.func @long_lines(%a: !a) -> (tensor<2x1xf32>, !a, tensor<2x1000000xi64>) {
  %0 = kiln.reduce sum %a dims [1] : (!a) -> tensor<2x1xf32>
  %1 = kiln.scan sum %a dim 1 : (!a) -> !a
  %2 = kiln.argsort %a : (!a) -> tensor<2x1000000xi64>
  return %0, %1, %2 : tensor<2x1xf32>, !a, tensor<2x1000000xi64>
}

// -----

!a = tensor<9000x1000xf32>
// CHECK-LABEL: @many_lines
// CHECK: gpu.func @reduce_0(
// CHECK: gpu.func @scan_0(
// CHECK: gpu.func @argsort_0(
func.func @many_lines(%a: !a) -> (tensor<9000x1xf32>, !a, tensor<9000x1000xi64>) {
  %0 = kiln.reduce sum %a dims [1] : (!a) -> tensor<9000x1xf32>
  %1 = kiln.scan sum %a dim 1 : (!a) -> !a
  %2 = kiln.argsort %a : (!a) -> tensor<9000x1000xi64>
  return %0, %1, %2 : tensor<9000x1xf32>, !a, tensor<9000x1000xi64>
}

// -----

!a = tensor<64x64xf32>
// CHECK-LABEL: @a_softmax_joins_the_matmul
// CHECK: gpu.func @matmul_0_with_softmax_0(
// CHECK: llvm.atomicrmw uinc_wrap
func.func @a_softmax_joins_the_matmul(%a: !a) -> !a {
  %0 = kiln.permute %a [1, 0] : (!a) -> !a
  %1 = kiln.matmul %a, %0 : (!a, !a) -> !a
  %2 = kiln.softmax %1 : (!a) -> !a
  return %2 : !a
}
