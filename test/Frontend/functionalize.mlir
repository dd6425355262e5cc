// RUN: kiln-opt %s --kiln-infer-types --kiln-functionalize --split-input-file \
// RUN:   --verify-diagnostics | FileCheck %s --implicit-check-not=neg_

!m = !ts.tensor<[2, 3], f32>
!t = !ts.tensor

// CHECK-LABEL: func @through_a_view
// CHECK-SAME:    -> (!ts.tensor<[3, 2], f32>, !ts.tensor<[2, 3], f32> {kiln.writes = 0 : i64})
// CHECK:         %[[ROW:.*]] = ts.op "aten::neg"
// CHECK:         %[[X:.*]] = ts.write_back %[[ROW]] to "aten::select.int"(%arg0,
// CHECK:         %[[T:.*]] = ts.op "aten::t"(%[[X]])
// CHECK:         return %[[T]], %[[X]]
func.func @through_a_view(%x: !m) -> !t {
  %zero = ts.constant int 0
  %t = ts.op "aten::t"(%x) : (!m) -> !t
  %row = ts.op "aten::select.int"(%x, %zero, %zero) : (!m, !ts.int, !ts.int) -> !t
  %0 = ts.op "aten::neg_"(%row) : (!t) -> !t
  return %t : !t
}

// CHECK-LABEL: func @in_a_branch
// CHECK:         %[[X:.*]] = ts.branch
// CHECK-NEXT:      %[[NEW:.*]] = ts.op "aten::neg"(%arg0)
// CHECK-NEXT:      ts.yield %[[NEW]]
// CHECK:           ts.yield %arg0
// CHECK:         return %[[X]]
func.func @in_a_branch(%x: !m, %flag: !ts.tensor<[], bool>) {
  %holds = ts.op "aten::Bool.Tensor"(%flag) : (!ts.tensor<[], bool>) -> !ts.bool
  ts.if %holds : !ts.bool {
    %0 = ts.op "aten::neg_"(%x) : (!m) -> !t
    ts.yield
  } else {
    ts.yield
  }
  return
}

// CHECK:       kiln.param @total.initial buffer names ["total"]
// CHECK-NEXT:  kiln.state @total = @total.initial
// CHECK-LABEL: func @to_a_buffer
// CHECK-NEXT:    %[[OLD:.*]] = ts.load @total
// CHECK-NEXT:    %[[NEW:.*]] = ts.op "aten::neg"(%[[OLD]])
// CHECK-NEXT:    ts.store @total = %[[NEW]]
kiln.param @total buffer names ["total"] = dense<1.0> : tensor<2x3xf32>
func.func @to_a_buffer() {
  %total = ts.read @total : !m
  %0 = ts.op "aten::neg_"(%total) : (!m) -> !t
  return
}

// -----

kiln.param @constant names [] = dense<1.0> : tensor<2xf32>
func.func @to_a_constant() {
  %constant = ts.read @constant : !ts.tensor<[2], f32>
  // expected-warning @+1 {{this writes to a constant}}
  %0 = ts.op "aten::neg_"(%constant) : (!ts.tensor<[2], f32>) -> !ts.tensor
  return
}

// -----

!m = !ts.tensor<["n", "m"], f32>
func.func @view_or_copy(%x: !m) -> !ts.tensor {
  %zero = ts.constant int 0
  %t = ts.op "aten::t"(%x) : (!m) -> !ts.tensor
  %dense = ts.op "aten::contiguous"(%t, %zero) : (!ts.tensor, !ts.int) -> !ts.tensor
  // expected-error @+1 {{cannot tell whether this write also changes another tensor}}
  %0 = ts.op "aten::neg_"(%dense) : (!ts.tensor) -> !ts.tensor
  // expected-note @+1 {{the other is read here, or outlives the call}}
  return %dense : !ts.tensor
}

// -----

!v = !ts.tensor<[1], f32>
!w = !ts.tensor<[3], f32>
func.func @through_a_broadcast(%x: !v, %y: !w) {
  // expected-note @+1 {{aten::expand_as makes the view}}
  %wide = ts.op "aten::expand_as"(%x, %y) : (!v, !w) -> !ts.tensor
  // expected-error @+1 {{a view that can show an element more than once}}
  %0 = ts.op "aten::neg_"(%wide) : (!ts.tensor) -> !ts.tensor
  return
}

// -----

!v = !ts.tensor<[2], f32>
kiln.param @first buffer names ["first"] = dense<1.0> : tensor<2xf32>
kiln.param @other buffer names ["other"] = dense<1.0> : tensor<2xf32>
ts.state @hidden {
  %0 = ts.read @first : !v
  ts.yield %0 : !v
}
func.func @step() {
  %hidden = ts.get_state @hidden : !ts.tensor
  // expected-error @+1 {{'hidden', which may share memory with 'other' from call to call}}
  %0 = ts.op "aten::neg_"(%hidden) : (!ts.tensor) -> !ts.tensor
  return
}
func.func @reset() {
  %other = ts.read @other : !v
  ts.set_state @hidden = %other : !v
  return
}

// -----

!m = !ts.tensor<[2, 2], f32>
func.func @memory_of_a_product(%x: !m) -> !ts.tensor {
  %one = ts.constant int 1
  %none = ts.constant none
  %ones = ts.list [%one] : !ts.int
  %turned = ts.op "aten::t"(%x) : (!m) -> !ts.tensor
  %t = ts.op "aten::mul.Tensor"(%turned, %x) : (!ts.tensor, !m) -> !ts.tensor
  // expected-error @+1 {{may not be contiguous from the start of its storage}}
  %0 = ts.op "aten::as_strided"(%t, %ones, %ones, %none)
      : (!ts.tensor, !ts.list, !ts.list, !ts.none) -> !ts.tensor
  return %0 : !ts.tensor
}
