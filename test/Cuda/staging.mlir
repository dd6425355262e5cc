// RUN: kiln-opt %s --split-input-file --kiln-cuda-layout --kiln-fuse | FileCheck %s

!x = tensor<2x64xf32>
!w = tensor<64x64xf32>
// CHECK-LABEL: @a_norm_joins_a_matmul_of_few_rows
// CHECK: exec.kernel @matmul_0
// CHECK-NEXT: kiln.normalize
// CHECK-NEXT: kiln.map mul
// CHECK-NOT: exec.kernel
// CHECK: exec.row_matmul
func.func @a_norm_joins_a_matmul_of_few_rows(%x: !x, %w: !w) -> !x {
  %0 = kiln.normalize %x epsilon 1.0e-5 : (!x) -> !x
  %1 = kiln.map mul %0, %x : (!x, !x) -> !x
  %2 = kiln.matmul %1, %w : (!x, !w) -> !x
  return %2 : !x
}

// -----

!x = tensor<5x64xf32>
!w = tensor<64x64xf32>
// CHECK-LABEL: @but_not_one_of_more
// CHECK: exec.dispatch @normalize_0
func.func @but_not_one_of_more(%x: !x, %w: !w) -> !x {
  %0 = kiln.normalize %x epsilon 1.0e-5 : (!x) -> !x
  %1 = kiln.matmul %0, %w : (!x, !w) -> !x
  return %1 : !x
}

// -----

!x = tensor<2x64xf32>
!w = tensor<64x64xf32>
// CHECK-LABEL: @an_epilogue_stays_with_its_anchor
// CHECK: exec.kernel @matmul_0
// CHECK: exec.row_matmul
// CHECK-NEXT: kiln.map tanh
// CHECK: exec.kernel @matmul_1
func.func @an_epilogue_stays_with_its_anchor(%x: !x, %w: !w) -> !x {
  %0 = kiln.matmul %x, %w : (!x, !w) -> !x
  %1 = kiln.map tanh %0 : (!x) -> !x
  %2 = kiln.matmul %1, %w : (!x, !w) -> !x
  return %2 : !x
}
