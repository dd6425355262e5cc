// RUN: kiln-opt %s --kiln-infer-types -o %t
// RUN: FileCheck %s < %t
// RUN: kiln-opt %t --kiln-infer-types | diff - %t

!x = !ts.tensor<["n", 3], i32>
!t = !ts.tensor

// CHECK-LABEL: func @scalar_is_weak
// CHECK-SAME:    kiln.nesting = "tensor"
// CHECK:         "aten::mul.Scalar"{{.*}} -> !ts.tensor<["n", 3], f32>
func.func @scalar_is_weak(%x: !x) -> !t {
  %half = ts.constant float 0.5
  %y = ts.op "aten::mul.Scalar"(%x, %half) : (!x, !ts.float) -> !t
  return %y : !t
}

// CHECK-LABEL: func @dead_branch
// CHECK-NEXT:    return %arg0
func.func @dead_branch(%x: !x) -> !t {
  %rank = ts.op "aten::dim"(%x) : (!x) -> !ts.int
  %two = ts.constant int 2
  %is_matrix = ts.op "aten::eq.int"(%rank, %two) : (!ts.int, !ts.int) -> !ts.bool
  %y = ts.if %is_matrix : !ts.bool -> !t {
    ts.yield %x : !x
  } else {
    %z = ts.op "custom::anything"(%x) : (!x) -> !t
    ts.yield %z : !t
  }
  return %y : !t
}

// CHECK-LABEL: func @sizes_are_expressions
// CHECK-SAME:    kiln.nesting = {items = ["tensor", "int"], kind = "tuple"}
// CHECK:         "aten::cat"{{.*}} -> !ts.tensor<["2*n", 3], i32>
// CHECK:         ts.constant int "6*n"
func.func @sizes_are_expressions(%x: !x) -> !ts.tuple {
  %zero = ts.constant int 0
  %both = ts.list [%x, %x] : !x, !x
  %y = ts.op "aten::cat"(%both, %zero) : (!ts.list, !ts.int) -> !t
  %count = ts.op "aten::numel"(%y) : (!t) -> !ts.int
  %result = ts.tuple (%y, %count) : !t, !ts.int
  return %result : !ts.tuple
}

// CHECK-LABEL: func @data_gives_a_size
// CHECK:         "aten::nonzero"(%arg0) binds ["n.1"] {{.*}} -> !ts.tensor<["n.1", 2], i64>
func.func @data_gives_a_size(%x: !x) -> !t {
  %y = ts.op "aten::nonzero"(%x) : (!x) -> !t
  return %y : !t
}

// CHECK-LABEL: func @fixed_loop_is_unrolled
// CHECK-COUNT-2: "aten::neg"
// CHECK-NEXT:    return
func.func @fixed_loop_is_unrolled(%x: !x) -> !t {
  %two = ts.constant int 2
  %true = ts.constant bool true
  %y = ts.loop %two while %true (%x) : (!ts.int, !ts.bool, !x) -> !t {
  ^bb0(%i: !ts.int, %a: !t):
    %b = ts.op "aten::neg"(%a) : (!t) -> !t
    ts.yield %true, %b : !ts.bool, !t
  }
  return %y : !t
}

// CHECK-LABEL: func @run_time_loop_stays
// CHECK:         ts.while <"lt(n.1, n)"> defines ["n.1"] = <0> (%arg0)
// CHECK:           ts.yield sizes <"n.1 + 1">
func.func @run_time_loop_stays(%x: !x) -> !t {
  %count = ts.op "aten::len.Tensor"(%x) : (!x) -> !ts.int
  %true = ts.constant bool true
  %y = ts.loop %count while %true (%x) : (!ts.int, !ts.bool, !x) -> !t {
  ^bb0(%i: !ts.int, %a: !t):
    %b = ts.op "aten::neg"(%a) : (!t) -> !t
    ts.yield %true, %b : !ts.bool, !t
  }
  return %y : !t
}

// CHECK-LABEL: func @branch_defines_a_size
// CHECK:         ts.branch <"-eq(n, 0) + 1"> defines ["n.1"] -> !ts.tensor<["n.1", 3], i32>
// CHECK:           ts.yield sizes <"2*n">
// CHECK:           ts.yield sizes <"n"> %arg0
func.func @branch_defines_a_size(%x: !x) -> !t {
  %count = ts.op "aten::len.Tensor"(%x) : (!x) -> !ts.int
  %any = ts.op "aten::Bool.int"(%count) : (!ts.int) -> !ts.bool
  %y = ts.if %any : !ts.bool -> !t {
    %zero = ts.constant int 0
    %both = ts.list [%x, %x] : !x, !x
    %z = ts.op "aten::cat"(%both, %zero) : (!ts.list, !ts.int) -> !t
    ts.yield %z : !t
  } else {
    ts.yield %x : !x
  }
  return %y : !t
}

// CHECK-LABEL: func @raise_is_a_check
// CHECK-NEXT:    kiln.check <"eq(n, 0)"> else "not empty"
// CHECK-NEXT:    return
func.func @raise_is_a_check(%x: !x) {
  %count = ts.op "aten::len.Tensor"(%x) : (!x) -> !ts.int
  %any = ts.op "aten::Bool.int"(%count) : (!ts.int) -> !ts.bool
  ts.if %any : !ts.bool {
    %message = ts.constant str "not empty"
    ts.op "prim::RaiseException"(%message) : (!ts.str) -> ()
    ts.yield
  } else {
    ts.yield
  }
  return
}

// CHECK-LABEL: func @number_in_a_tensor_is_folded
// CHECK:         "aten::narrow"{{.*}} -> !ts.tensor<["n", 2], i32>
func.func @number_in_a_tensor_is_folded(%x: !x) -> !t {
  %length = ts.constant float 1.5
  %boxed = ts.op "prim::NumToTensor.Scalar"(%length) : (!ts.float) -> !t
  %rounded = ts.op "aten::ceil"(%boxed) : (!t) -> !t
  %two = ts.op "aten::Int.Tensor"(%rounded) : (!t) -> !ts.int
  %one = ts.constant int 1
  %y = ts.op "aten::narrow"(%x, %one, %one, %two) : (!x, !ts.int, !ts.int, !ts.int) -> !t
  return %y : !t
}

// CHECK:       kiln.param @calls.initial buffer names [] = dense<7> : tensor<i64>
// CHECK:       kiln.state @calls = @calls.initial
// CHECK-LABEL: func @count
// CHECK:         ts.load @calls
// CHECK:         ts.constant int "$n.1 + 1"
// CHECK:         ts.store @calls
ts.state @calls {
  %seven = ts.constant int 7
  ts.yield %seven : !ts.int
}
func.func @count() {
  %calls = ts.get_state @calls : !ts.int
  %one = ts.constant int 1
  %next = ts.op "aten::add.int"(%calls, %one) : (!ts.int, !ts.int) -> !ts.int
  ts.set_state @calls = %next : !ts.int
  return
}
