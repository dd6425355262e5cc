// RUN: kiln-opt %s --kiln-frontend | FileCheck %s

!t = !ts.tensor
!i = !ts.int
!l = !ts.list

// No work is spent on zeros between the inputs: the stride's four phases become filters.
// CHECK-LABEL: func @transposed_convolution
// CHECK:         kiln.conv %arg0, {{.*}} tensor<32x4x2x2xf32>) -> tensor<1x32x11x11xf32>
func.func @transposed_convolution(%x: !ts.tensor<[1, 4, 10, 10], f32>,
                                  %w: !ts.tensor<[4, 8, 4, 4], f32>) -> !t {
  %none = ts.constant none
  %1 = ts.constant int 1
  %2 = ts.constant int 2
  %y = ts.op "aten::conv_transpose2d.input"(%x, %w, %none, %2, %1, %1, %1, %1)
      : (!ts.tensor<[1, 4, 10, 10], f32>, !ts.tensor<[4, 8, 4, 4], f32>, !ts.none, !i, !i, !i, !i,
         !i) -> !t
  return %y : !t
}

!batch = !ts.tensor<["n", 5, 3], f32>

// CHECK-LABEL: func @einsum_is_a_matmul
// CHECK-NOT:     kiln.reduce
// CHECK:         kiln.matmul
// CHECK-NOT:     kiln.reduce
func.func @einsum_is_a_matmul(%x: !batch) -> !t {
  %none = ts.constant none
  %equation = ts.constant str "bik,bjk->bij"
  %operands = ts.list [%x, %x] : !batch, !batch
  %y = ts.op "aten::einsum"(%equation, %operands, %none) : (!ts.str, !l, !ts.none) -> !t
  return %y : !t
}

!state = !ts.tensor<[1, 5, 3], f32>
!weight = !ts.tensor<[3, 3], f32>

// CHECK-LABEL: func @inputs_are_projected_before_the_loop
// CHECK:         kiln.matmul
// CHECK:         kiln.while
// CHECK:           kiln.matmul
// CHECK-NOT:       kiln.matmul
// CHECK:           kiln.yield
func.func @inputs_are_projected_before_the_loop(%x: !batch, %h: !state, %w: !weight) -> !t {
  %no = ts.constant bool false
  %layers = ts.constant int 1
  %dropout = ts.constant float 0.0
  %weights = ts.list [%w, %w] : !weight, !weight
  %y:2 = ts.op "aten::rnn_tanh.input"(%x, %h, %weights, %no, %layers, %dropout, %no, %no, %no)
      : (!batch, !state, !l, !ts.bool, !i, !ts.float, !ts.bool, !ts.bool, !ts.bool) -> (!t, !t)
  return %y#0 : !t
}
