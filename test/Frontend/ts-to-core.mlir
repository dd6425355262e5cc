// RUN: kiln-opt %s --kiln-frontend -o %t
// RUN: FileCheck %s --implicit-check-not=ts. < %t
// RUN: kiln-opt %t --kiln-frontend | diff - %t

!t = !ts.tensor
!x = !ts.tensor<["n", 3], f32>

// CHECK-LABEL: func @write_back
// CHECK:         %[[ROW:.*]] = kiln.map neg
// CHECK:         %[[WIDE:.*]] = kiln.reshape %[[ROW]]
// CHECK:         kiln.insert %[[WIDE]] into %arg0 starts <0, 1> steps <1, 1>
func.func @write_back(%x: !x) {
  %one = ts.constant int 1
  %column = ts.op "aten::select.int"(%x, %one, %one) : (!x, !ts.int, !ts.int) -> !t
  %0 = ts.op "aten::neg_"(%column) : (!t) -> !t
  return
}

// CHECK-LABEL: func @checks_once
// CHECK:         kiln.check <"lt(0, n)">
// CHECK-NOT:     kiln.check
func.func @checks_once(%x: !x) -> (!t, !t) {
  %zero = ts.constant int 0
  %a = ts.op "aten::select.int"(%x, %zero, %zero) : (!x, !ts.int, !ts.int) -> !t
  %b = ts.op "aten::select.int"(%x, %zero, %zero) : (!x, !ts.int, !ts.int) -> !t
  return %a, %b : !t, !t
}

// CHECK-LABEL: func @once_for_each_rank
// CHECK:         kiln.if <"eq(n, 1)">
// CHECK:           kiln.reshape %arg0 {{.*}} -> tensor<3xf32>
func.func @once_for_each_rank(%x: !x) -> !t {
  %none = ts.constant none
  %y = ts.op "aten::squeeze"(%x) : (!x) -> !t
  %sum = ts.op "aten::sum"(%y, %none) : (!t, !ts.none) -> !t
  return %sum : !t
}

// CHECK-LABEL: func @checks_unread_indices
// CHECK:         kiln.gather %arg0
// CHECK:         %[[ZEROS:.*]] = kiln.gather {{.*}} -> tensor<2x1xi64>
// CHECK:         kiln.reduce sum %[[ZEROS]]
// CHECK:         kiln.bind "checked.1"
func.func @checks_unread_indices(%x: !x, %i: !ts.tensor<[2], i64>) -> !t {
  %zero = ts.constant int 0
  %rows = ts.op "aten::index_select"(%x, %zero, %i) : (!x, !ts.int, !ts.tensor<[2], i64>) -> !t
  %first = ts.op "aten::select.int"(%rows, %zero, %zero) : (!t, !ts.int, !ts.int) -> !t
  return %first : !t
}
