// RUN: kiln-opt %s --kiln-fuse | FileCheck %s

!m = tensor<2x4xf32>
!t = tensor<4x2xf32>
!row = tensor<1x4xf32>
!v = tensor<8xf32>
!i = tensor<2x4xi64>

// CHECK-LABEL: exec.program @equal_kernels_are_one
// CHECK-NEXT: exec.dispatch @[[SOFTMAX:softmax_[0-9]+]](%arg0)
// CHECK-NEXT: exec.dispatch @[[SOFTMAX]](%0)
// CHECK-NEXT: exec.return
func.func @equal_kernels_are_one(%x: !m) -> !m {
  %0 = kiln.softmax %x : (!m) -> !m loc("first")
  %1 = kiln.softmax %0 : (!m) -> !m loc("second")
  return %1 : !m
}

// CHECK-LABEL: @work_joins_an_anchor_on_both_sides
// CHECK-NEXT: exec.dispatch @normalize_0(%arg0)
// CHECK-NEXT: exec.return
func.func @work_joins_an_anchor_on_both_sides(%x: !m) -> !m {
  %0 = kiln.map neg %x : (!m) -> !m
  %1 = kiln.normalize %0 epsilon 0.5 : (!m) -> !m
  %2 = kiln.map add %1, %x : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @nothing_is_computed_twice
// CHECK-NEXT: exec.dispatch @exp_0(%arg1)
// CHECK-NEXT: exec.dispatch @add_0(
func.func @nothing_is_computed_twice(%x: !m, %row: !row) -> !m {
  %0 = kiln.map exp %row : (!row) -> !row
  %1 = kiln.broadcast %0 : (!row) -> !m
  %2 = kiln.map add %1, %x : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @views_join_every_user
// CHECK-NEXT: exec.dispatch @sin_0(%arg0)
// CHECK-NEXT: exec.dispatch @cos_0(%arg0)
func.func @views_join_every_user(%x: !t) -> (!m, !m) {
  %0 = kiln.permute %x [1, 0] : (!t) -> !m
  %1 = kiln.map sin %0 : (!m) -> !m
  %2 = kiln.map cos %0 : (!m) -> !m
  return %1, %2 : !m, !m
}

// CHECK-LABEL: @a_stored_reshape_takes_no_kernel
// CHECK-NEXT: exec.dispatch
// CHECK-NEXT: kiln.reshape
// CHECK-NEXT: exec.return
func.func @a_stored_reshape_takes_no_kernel(%x: !m) -> !v {
  %0 = kiln.softmax %x : (!m) -> !m
  %1 = kiln.reshape %0 : (!m) -> !v
  return %1 : !v
}

// CHECK-LABEL: @one_anchor_to_a_kernel
// CHECK-NEXT: exec.dispatch @softmax
// CHECK-NEXT: exec.dispatch @normalize
// CHECK-NEXT: exec.return
func.func @one_anchor_to_a_kernel(%x: !m) -> !m {
  %0 = kiln.softmax %x : (!m) -> !m
  %1 = kiln.normalize %x epsilon 0.5 : (!m) -> !m
  %2 = kiln.map mul %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @an_epilogue_keeps_the_order_of_a_row
// CHECK-NEXT: exec.dispatch @softmax
// CHECK-NEXT: exec.dispatch @permute
func.func @an_epilogue_keeps_the_order_of_a_row(%x: !m) -> !t {
  %0 = kiln.softmax %x : (!m) -> !m
  %1 = kiln.permute %0 [1, 0] : (!m) -> !t
  return %1 : !t
}

// CHECK-LABEL: @rows_are_stored_in_any_order
// CHECK-NEXT: exec.dispatch @softmax{{.*}} -> tensor<3x2x4xf32>
// CHECK-NEXT: exec.return
func.func @rows_are_stored_in_any_order(%x: tensor<2x3x4xf32>) -> tensor<3x2x4xf32> {
  %0 = kiln.softmax %x : (tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  %1 = kiln.permute %0 [1, 0, 2] : (tensor<2x3x4xf32>) -> tensor<3x2x4xf32>
  return %1 : tensor<3x2x4xf32>
}

// CHECK-LABEL: @a_shared_value_is_a_second_result
// CHECK-NEXT: %[[BOTH:.*]]:2 = exec.dispatch @softmax{{.*}}(%arg0)
// CHECK-NEXT: exec.return %[[BOTH]]#1, %[[BOTH]]#0
func.func @a_shared_value_is_a_second_result(%x: !m) -> (!m, tensor<2x4xf16>) {
  %0 = kiln.softmax %x : (!m) -> !m
  %1 = kiln.cast %0 : (!m) -> tensor<2x4xf16>
  return %0, %1 : !m, tensor<2x4xf16>
}

// CHECK-LABEL: @unless_it_is_needed_sooner
// CHECK-NEXT: %[[EXP:[0-9]+]] = exec.dispatch @exp
// CHECK-NEXT: exec.dispatch @reduce{{.*}}(%[[EXP]])
func.func @unless_it_is_needed_sooner(%x: !m) -> !m {
  %0 = kiln.map exp %x : (!m) -> !m
  %1 = kiln.reduce sum %0 dims [0] : (!m) -> !row
  %2 = kiln.broadcast %1 : (!row) -> !m
  %3 = kiln.map div %0, %2 : (!m, !m) -> !m
  return %3 : !m
}

// CHECK-LABEL: @work_does_not_move_into_a_loop
// CHECK-NEXT: exec.dispatch @exp
// CHECK-NEXT: kiln.while
// CHECK: exec.dispatch @insert_0({{.*}}) sizes <"i"> tied(0 -> 0)
func.func @work_does_not_move_into_a_loop(%x: !v) -> !v {
  %outer = kiln.map exp %x : (!v) -> !v
  %0 = kiln.while <"lt(i, 8)"> defines ["i"] = <0> (%x) : (!v) -> !v {
  ^bb0(%rows: !v):
    %1 = kiln.slice %outer dim 0 start <"i"> step <1> : (!v) -> tensor<1xf32>
    %2 = kiln.insert %1 into %rows starts <"i"> steps <1> : (!v, tensor<1xf32>) -> !v
    kiln.yield <"i + 1"> %2 : !v
  }
  return %0 : !v
}

// CHECK-LABEL: @faults
// CHECK-NEXT: exec.dispatch {{.*}} faults ["integer division by zero{{.*}}", "index {0} is out of range
func.func @faults(%x: !m, %i: !i) -> !m {
  %0 = kiln.map div %i, %i : (!i, !i) -> !i
  %1 = kiln.gather %x[%0] dims [-1, 1] : (!m, !i) -> !m
  return %1 : !m
}

// CHECK-LABEL: @what_must_be_stored_is_stored_narrow
// CHECK-NEXT: exec.dispatch @softmax{{.*}} -> tensor<2x4xf16>
// CHECK-NEXT: exec.dispatch @reduce
func.func @what_must_be_stored_is_stored_narrow(%x: !m) -> tensor<1x4xf16> {
  %0 = kiln.softmax %x : (!m) -> !m
  %1 = kiln.cast %0 : (!m) -> tensor<2x4xf16>
  %2 = kiln.reduce max %1 dims [0] : (tensor<2x4xf16>) -> tensor<1x4xf16>
  return %2 : tensor<1x4xf16>
}

// CHECK-LABEL: @each_user_dequantizes_for_itself
// CHECK-NEXT: exec.dispatch @softmax{{.*}}(%arg0, %arg1)
// CHECK-NEXT: exec.dispatch @normalize{{.*}}(%arg0, %arg1)
func.func @each_user_dequantizes_for_itself(%q: tensor<2x4xi8>, %s: !m) -> (!m, !m) {
  %0 = kiln.dequantize %q, %s, %q : (tensor<2x4xi8>, !m, tensor<2x4xi8>) -> !m
  %1 = kiln.softmax %0 : (!m) -> !m
  %2 = kiln.normalize %0 epsilon 1.0e-5 : (!m) -> !m
  return %1, %2 : !m, !m
}
