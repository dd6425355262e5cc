// RUN: kiln-opt %s --kiln-simplify | FileCheck %s

!v = tensor<4xf32>
!half = tensor<4xf16>
!double = tensor<4xf64>
!long = tensor<4xi64>

// CHECK-LABEL: @drop_unit_factor
// CHECK-NEXT: return %arg0
func.func @drop_unit_factor(%x: !v) -> !v {
  %one = kiln.constant 1.0 : f32 -> !v
  %0 = kiln.map mul %one, %x : (!v, !v) -> !v
  %1 = kiln.map div %0, %one : (!v, !v) -> !v
  return %1 : !v
}

// CHECK-LABEL: @drop_unit_factor_leaves_a_reciprocal
// CHECK: kiln.map div
func.func @drop_unit_factor_leaves_a_reciprocal(%x: !v) -> !v {
  %one = kiln.constant 1.0 : f32 -> !v
  %0 = kiln.map div %one, %x : (!v, !v) -> !v
  return %0 : !v
}

// CHECK-LABEL: @fold_constant_cast
// CHECK-NEXT: kiln.constant -3.0{{.*}} : f32
// CHECK-NEXT: return
func.func @fold_constant_cast() -> !v {
  %0 = kiln.constant -3 : i64 -> !long
  %1 = kiln.cast %0 : (!long) -> !v
  return %1 : !v
}

// The first may fail a call, and the second rounds as the target does.
// CHECK-LABEL: @fold_constant_cast_leaves_a_check_and_a_truncation
// CHECK: kiln.cast checked
// CHECK-NEXT: kiln.cast {{.*}} -> tensor<4xi64>
func.func @fold_constant_cast_leaves_a_check_and_a_truncation() -> (!half, !long) {
  %0 = kiln.constant 1.0e30 : f32 -> !v
  %1 = kiln.cast checked %0 : (!v) -> !half
  %2 = kiln.cast %0 : (!v) -> !long
  return %1, %2 : !half, !long
}

// CHECK-LABEL: @skip_widening
// CHECK-NEXT: kiln.cast %arg0 : (tensor<4xf32>) -> tensor<4xf16>
// CHECK-NEXT: return
func.func @skip_widening(%x: !v) -> !half {
  %0 = kiln.cast %x : (!v) -> !double
  %1 = kiln.cast %0 : (!double) -> !half
  return %1 : !half
}

// CHECK-LABEL: @skip_widening_leaves_a_wider_integer
// CHECK-COUNT-2: kiln.cast
func.func @skip_widening_leaves_a_wider_integer(%x: !v) -> !v {
  %0 = kiln.cast %x : (!v) -> !long
  %1 = kiln.cast %0 : (!long) -> !v
  return %1 : !v
}

!row = tensor<1x4xf32>
!column = tensor<2x1xf32>
!m = tensor<2x4xf32>

// CHECK-LABEL: @map_before_broadcast
// CHECK: kiln.map add {{.*}} -> tensor<1x4xf32>
// CHECK-NEXT: kiln.broadcast
func.func @map_before_broadcast(%x: !row) -> !m {
  %0 = kiln.broadcast %x : (!row) -> !m
  %two = kiln.constant 2.0 : f32 -> !m
  %1 = kiln.map add %0, %two : (!m, !m) -> !m
  return %1 : !m
}

// CHECK-LABEL: @map_before_broadcast_leaves_an_outer_sum
// CHECK: kiln.map add {{.*}} -> tensor<2x4xf32>
// CHECK-NEXT: return
func.func @map_before_broadcast_leaves_an_outer_sum(%x: !row, %y: !column) -> !m {
  %0 = kiln.broadcast %x : (!row) -> !m
  %1 = kiln.broadcast %y : (!column) -> !m
  %2 = kiln.map add %0, %1 : (!m, !m) -> !m
  return %2 : !m
}
