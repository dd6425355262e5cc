// RUN: kiln-opt %s --kiln-infer-types --kiln-promote-scalars -o %t
// RUN: FileCheck %s --implicit-check-not=Scalar < %t
// RUN: kiln-opt %t --kiln-promote-scalars | diff - %t

!i = !ts.tensor<[3], i32>
!h = !ts.tensor<[3], f16>
!f = !ts.tensor<[3], f32>
!t = !ts.tensor

// CHECK-LABEL: func @float_times_integers
// CHECK:         %[[X:.*]] = ts.op "aten::to.dtype"(%arg0, {{.*}} -> !ts.tensor<[3], f32>
// CHECK:         %[[S:.*]] = ts.op "aten::tensor.float"{{.*}} -> !ts.tensor<[], f32>
// CHECK:         "aten::mul.Tensor"(%[[X]], %[[S]])
func.func @float_times_integers(%x: !i) -> !t {
  %half = ts.constant float 0.5
  %y = ts.op "aten::mul.Scalar"(%x, %half) : (!i, !ts.float) -> !t
  return %y : !t
}

// CHECK-LABEL: func @traced_number_is_weak
// CHECK:         "aten::ne.Tensor"{{.*}} (!ts.tensor<[], i32>, !ts.tensor<[], i32>)
func.func @traced_number_is_weak(%x: !ts.tensor<[], i32>) -> !t {
  %one = ts.constant int 1
  %boxed = ts.op "prim::NumToTensor.Scalar"(%one) : (!ts.int) -> !t
  %y = ts.op "aten::ne.Tensor"(%x, %boxed) : (!ts.tensor<[], i32>, !t) -> !t
  return %y : !t
}

// CHECK-LABEL: func @scale_is_not_rounded_to_half
// CHECK:         %[[Y:.*]] = ts.op "aten::mul.Tensor"{{.*}} (!ts.tensor<[3], f32>, !ts.tensor<[], f32>)
// CHECK:         "aten::to.dtype"(%[[Y]], {{.*}} -> !ts.tensor<[3], f16>
func.func @scale_is_not_rounded_to_half(%x: !h) -> !t {
  %large = ts.constant float 1.0e5
  %y = ts.op "aten::mul.Scalar"(%x, %large) : (!h, !ts.float) -> !t
  return %y : !t
}

// CHECK-LABEL: func @items_of_a_list
// CHECK:         ts.list[%{{.*}}, %arg1] : !ts.tensor<[3], f16>, !ts.tensor<[3], f16>
func.func @items_of_a_list(%a: !i, %b: !h) -> !t {
  %zero = ts.constant int 0
  %both = ts.list [%a, %b] : !i, !h
  %y = ts.op "aten::cat"(%both, %zero) : (!ts.list, !ts.int) -> !t
  return %y : !t
}

// CHECK-LABEL: func @in_place
// CHECK:         "aten::mul_.Tensor"(%arg1,
// CHECK:         %[[WIDE:.*]] = ts.op "aten::mul.Tensor"{{.*}} -> !ts.tensor<[3], f32>
// CHECK:         "aten::copy_"(%arg0, %[[WIDE]],
func.func @in_place(%a: !h, %b: !f) {
  %two = ts.constant int 2
  %0 = ts.op "aten::mul_.Scalar"(%b, %two) : (!f, !ts.int) -> !t
  %1 = ts.op "aten::mul_.Tensor"(%a, %b) : (!h, !f) -> !t
  return
}

// CHECK-LABEL: func @run_time_fill_is_still_checked
// CHECK:         kiln.check {{.*}} cannot become i32 without overflow
// CHECK:         "aten::fill.Tensor"
func.func @run_time_fill_is_still_checked(%x: !i, %n: !ts.tensor<[], i64>) -> !t {
  %value = ts.op "aten::item"(%n) : (!ts.tensor<[], i64>) -> !ts.int
  %y = ts.op "aten::fill.Scalar"(%x, %value) : (!i, !ts.int) -> !t
  return %y : !t
}
