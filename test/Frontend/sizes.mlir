// RUN: kiln-opt %s --kiln-infer-types -o %t
// RUN: FileCheck %s < %t
// RUN: kiln-opt %t --kiln-frontend | FileCheck %s --check-prefix=CORE

!x = !ts.tensor<["n"], f32>
!one = !ts.tensor<[1], f32>
!t = !ts.tensor

// The unfold checks that there are three elements.
// CHECK-LABEL: func @a_check_simplifies_later_sizes
// CHECK:         "aten::slice.Tensor"{{.*}} -> !ts.tensor<["max(0, n - 2)"], f32>
// CHECK:         "aten::unfold"
// CHECK:         "aten::slice.Tensor"{{.*}} {facts = {{.*}} -> !ts.tensor<["n - 2"], f32>
// CHECK:         "aten::mul.Tensor"{{.*}} -> !ts.tensor<["n - 2"], f32>
// CORE-LABEL:  func @a_check_simplifies_later_sizes
// CORE-NOT:      kiln.broadcast
// CORE:          return
func.func @a_check_simplifies_later_sizes(%x: !x) -> !t {
  %zero = ts.constant int 0
  %one = ts.constant int 1
  %three = ts.constant int 3
  %last = ts.constant int -1
  %before = ts.op "aten::slice.Tensor"(%x, %zero, %one, %last, %one)
      : (!x, !ts.int, !ts.int, !ts.int, !ts.int) -> !t
  %windows = ts.op "aten::unfold"(%x, %zero, %three, %one) : (!x, !ts.int, !ts.int, !ts.int) -> !t
  %after = ts.op "aten::slice.Tensor"(%x, %zero, %one, %last, %one)
      : (!x, !ts.int, !ts.int, !ts.int, !ts.int) -> !t
  %y = ts.op "aten::mul.Tensor"(%before, %after) : (!t, !t) -> !t
  return %y : !t
}

// CHECK-LABEL: func @a_long_size_gets_one_symbol
// CHECK:         "kiln::name_size"{{.*}} binds ["n.1"]
// CHECK-NOT:     "kiln::name_size"
// CHECK:         return {{.*}} : !ts.tensor<["n.1"], f32>, !ts.tensor<["n.1"], f32>
// CORE-LABEL:  func @a_long_size_gets_one_symbol
// CORE:          kiln.bind "n.1"
// CORE:          kiln.check {{.*}} else "a size is {0}, where {1} was inferred"
func.func @a_long_size_gets_one_symbol(%x: !ts.tensor<["channels", "height", "width"], f32>,
                                       %y: !one) -> (!t, !t) {
  %sum = ts.constant int "channels + height + width + 1"
  %square = ts.op "aten::mul.int"(%sum, %sum) : (!ts.int, !ts.int) -> !ts.int
  %long = ts.op "aten::mul.int"(%square, %square) : (!ts.int, !ts.int) -> !ts.int
  %shape = ts.list [%long] : !ts.int
  %first = ts.op "aten::broadcast_to"(%y, %shape) : (!one, !ts.list) -> !t
  %second = ts.op "aten::broadcast_to"(%y, %shape) : (!one, !ts.list) -> !t
  return %first, %second : !t, !t
}
