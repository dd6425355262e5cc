// RUN: kiln-opt %s --kiln-simplify | FileCheck %s

!all = tensor<9x4xf32>
!row = tensor<1x4xf32>

// CHECK-LABEL: @merge_insertions
// CHECK-NEXT: kiln.insert %arg1 into %arg0 starts <5, 2>
// CHECK-NEXT: return
func.func @merge_insertions(%x: !all, %new: tensor<1x1xf32>) -> !all {
  %0 = kiln.slice %x dim 0 start <5> step <1> : (!all) -> !row
  %1 = kiln.insert %new into %0 starts <0, 2> steps <1, 1> : (!row, tensor<1x1xf32>) -> !row
  %2 = kiln.insert %1 into %x starts <5, 0> steps <1, 1> : (!all, !row) -> !all
  return %2 : !all
}

// CHECK-LABEL: @another_row_is_a_copy
// CHECK-COUNT-2: kiln.insert
func.func @another_row_is_a_copy(%x: !all, %new: tensor<1x1xf32>) -> !all {
  %0 = kiln.slice %x dim 0 start <4> step <1> : (!all) -> !row
  %1 = kiln.insert %new into %0 starts <0, 2> steps <1, 1> : (!row, tensor<1x1xf32>) -> !row
  %2 = kiln.insert %1 into %x starts <5, 0> steps <1, 1> : (!all, !row) -> !all
  return %2 : !all
}

// CHECK-LABEL: @widen_scatter
// CHECK: kiln.scatter %arg1 into %arg0
// CHECK-NEXT: return
func.func @widen_scatter(%x: !all, %new: tensor<1x2xf32>, %at: tensor<1x2xi64>) -> !all {
  %0 = kiln.slice %x dim 0 start <5> step <1> : (!all) -> !row
  %1 = kiln.scatter %new into %0[%at] dims [0, -1] : (!row, tensor<1x2xf32>, tensor<1x2xi64>) -> !row
  %2 = kiln.insert %1 into %x starts <5, 0> steps <1, 1> : (!all, !row) -> !all
  return %2 : !all
}

// Its indices would then be checked against 4 columns, and not 3.
// CHECK-LABEL: @widen_scatter_leaves_a_narrower_part
// CHECK: kiln.scatter
// CHECK-NEXT: kiln.insert
!part = tensor<9x3xf32>
func.func @widen_scatter_leaves_a_narrower_part(%x: !all, %new: tensor<1x2xf32>, %at: tensor<1x2xi64>) -> !all {
  %0 = kiln.slice %x dim 1 start <0> step <1> : (!all) -> !part
  %1 = kiln.scatter %new into %0[%at] dims [0, -1] : (!part, tensor<1x2xf32>, tensor<1x2xi64>) -> !part
  %2 = kiln.insert %1 into %x starts <0, 0> steps <1, 1> : (!all, !part) -> !all
  return %2 : !all
}
