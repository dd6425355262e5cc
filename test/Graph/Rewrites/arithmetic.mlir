// RUN: kiln-opt %s --canonicalize | FileCheck %s

!v = tensor<4xf32>
!long = tensor<4xi64>

// CHECK-LABEL: @fold_constants
// CHECK-NEXT: kiln.constant 2.5{{0*}}e-01
// CHECK-NEXT: return
func.func @fold_constants() -> !v {
  %two = kiln.constant 2.0 : f32 -> !v
  %eight = kiln.constant 8.0 : f32 -> !v
  %0 = kiln.map div %two, %eight : (!v, !v) -> !v
  return %0 : !v
}

// CHECK-LABEL: @fold_constants_leaves_a_division_that_fails
// CHECK: kiln.map div
func.func @fold_constants_leaves_a_division_that_fails() -> !long {
  %two = kiln.constant 2 : i64 -> !long
  %zero = kiln.constant 0 : i64 -> !long
  %0 = kiln.map div %two, %zero : (!long, !long) -> !long
  return %0 : !long
}

// CHECK-LABEL: @move_constant_right
// CHECK: kiln.map mul %arg0, %
func.func @move_constant_right(%x: !v) -> !v {
  %two = kiln.constant 2.0 : f32 -> !v
  %0 = kiln.map mul %two, %x : (!v, !v) -> !v
  return %0 : !v
}

// CHECK-LABEL: @move_constant_right_leaves_a_difference
// CHECK: kiln.map sub %{{[0-9]+}}, %arg0
func.func @move_constant_right_leaves_a_difference(%x: !v) -> !v {
  %two = kiln.constant 2.0 : f32 -> !v
  %0 = kiln.map sub %two, %x : (!v, !v) -> !v
  return %0 : !v
}

// CHECK-LABEL: @fold_fixed_size
// CHECK-NEXT: kiln.constant 7 : i64
func.func @fold_fixed_size() -> !long {
  %0 = kiln.size <7> : !long
  return %0 : !long
}

// CHECK-LABEL: @fold_fixed_size_leaves_a_named_one
// CHECK-NEXT: kiln.size <"n">
func.func @fold_fixed_size_leaves_a_named_one(%x: tensor<?xf32, #kiln.shape<"n">>) -> !long {
  %0 = kiln.size <"n"> : !long
  return %0 : !long
}
