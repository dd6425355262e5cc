// RUN: kiln-opt %s --kiln-infer-types --split-input-file --verify-diagnostics

!x = !ts.tensor<[3], f32>
func.func @all_unsupported_operators_at_once(%x: !x) -> !ts.tensor {
  // expected-error @+2 {{no support for custom::first (2 uses)}}
  // expected-note @+1 {{add an operator (docs/operators.md), load it with --plugin, or map it with --extern}}
  %0 = ts.op "custom::first"(%x) : (!x) -> !ts.tensor
  %1 = ts.op "aten::relu"(%0) : (!ts.tensor) -> !ts.tensor
  %2 = ts.op "custom::first"(%1) : (!ts.tensor) -> !ts.tensor
  // expected-error @+2 {{no support for custom::second (1 use)}}
  // expected-note @+1 {{add an operator}}
  %3 = ts.op "custom::second"(%2) : (!ts.tensor) -> !ts.tensor
  return %3 : !ts.tensor
}

// -----

!x = !ts.tensor<[3], bool>
func.func @what_pytorch_rejects(%x: !x) -> !ts.tensor {
  // expected-error @+2 {{aten::neg: not defined for bool tensors}}
  // expected-note @+1 {{method 'what_pytorch_rejects' always fails}}
  %0 = ts.op "aten::neg"(%x) : (!x) -> !ts.tensor
  return %0 : !ts.tensor
}

// -----

// expected-error @+1 {{input 0 needs a shape and a dtype}}
func.func @untyped_input(%x: !ts.tensor) -> !ts.tensor {
  return %x : !ts.tensor
}

// -----

!x = !ts.tensor<[3], f32>
func.func @training_mode(%x: !x) -> !ts.tensor {
  %p = ts.constant float 0.5
  %true = ts.constant bool true
  // expected-error @+1 {{no support for dropout in training mode; call .eval()}}
  %0 = ts.op "aten::dropout"(%x, %p, %true) : (!x, !ts.float, !ts.bool) -> !ts.tensor
  return %0 : !ts.tensor
}

// -----

!x = !ts.tensor<["n"], f32>
func.func @rank_of_a_result(%x: !x) -> !ts.tensor {
  %0 = ts.op "aten::squeeze"(%x) : (!x) -> !ts.tensor
  // expected-error @+1 {{returning a value whose type or rank is known only at run time}}
  return %0 : !ts.tensor
}

// -----

func.func @layout_of_a_sum(%x: !ts.tensor<[2, 2], f32>) -> !ts.list {
  %t = ts.op "aten::t"(%x) : (!ts.tensor<[2, 2], f32>) -> !ts.tensor
  %0 = ts.op "aten::mul.Tensor"(%x, %t) : (!ts.tensor<[2, 2], f32>, !ts.tensor) -> !ts.tensor
  // expected-error @+1 {{the strides of a tensor whose layout Kiln cannot tell}}
  %1 = ts.op "aten::stride"(%0) : (!ts.tensor) -> !ts.list
  return %1 : !ts.list
}

// -----

!x = !ts.tensor<["n"], f32>
func.func @rank_keeps_growing(%x: !x) -> !ts.tensor {
  %count = ts.op "aten::len.Tensor"(%x) : (!x) -> !ts.int
  %true = ts.constant bool true
  %zero = ts.constant int 0
  // expected-error @+1 {{a value that may have more than 12 different types, ranks or lengths}}
  %y = ts.loop %count while %true (%x) : (!ts.int, !ts.bool, !x) -> !ts.tensor {
  ^bb0(%i: !ts.int, %a: !ts.tensor):
    %b = ts.op "aten::unsqueeze"(%a, %zero) : (!ts.tensor, !ts.int) -> !ts.tensor
    ts.yield %true, %b : !ts.bool, !ts.tensor
  }
  return %y : !ts.tensor
}

// -----

!x = !ts.tensor<[], bool>
func.func @which_list(%x: !x) {
  %a = ts.list []
  %b = ts.list []
  %flag = ts.op "aten::Bool.Tensor"(%x) : (!x) -> !ts.bool
  %chosen = ts.if %flag : !ts.bool -> !ts.list {
    ts.yield %a : !ts.list
  } else {
    ts.yield %b : !ts.list
  }
  // expected-error @+1 {{a list, a dict or an object that may or may not be another one}}
  %0 = ts.op "aten::append.t"(%chosen, %x) : (!ts.list, !x) -> !ts.list
  return
}

// -----

kiln.param @w names ["w"] = dense<1.0> : tensor<2x3xf32>
func.func @shape_of_a_parameter() {
  %w = ts.read @w : !ts.tensor<[2, 3], f32>
  // expected-error @+1 {{changing in place the shape of a tensor that may have other names}}
  %0 = ts.op "aten::t_"(%w) : (!ts.tensor<[2, 3], f32>) -> !ts.tensor
  return
}

// -----

func.func @constant_is_an_error_only_where_used() -> !ts.tensor {
  %unused = ts.op "constant::Generator"() : () -> !ts.any
  %used = ts.op "constant::SparseTensor"() : () -> !ts.any
  // expected-error @+1 {{no support for a constant of type SparseTensor}}
  %0 = ts.op "aten::abs"(%used) : (!ts.any) -> !ts.tensor
  return %0 : !ts.tensor
}

// -----

func.func @print_is_dropped() {
  %text = ts.constant str "hello"
  // expected-remark @+1 {{the compiled model leaves out this print}}
  ts.op "prim::Print"(%text) : (!ts.str) -> ()
  return
}

// -----

// expected-error @+1 {{input 0 is above the limit of 2^48 elements}}
func.func @huge_input(%x: !ts.tensor<[4294967296, 4294967296], f32>) {
  return
}
