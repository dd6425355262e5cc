// RUN: kiln-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{unknown dtype 'c64'}}
func.func private @dtype(!ts.tensor<[2], c64>)

// -----

// expected-error @+1 {{a size cannot be negative}}
func.func private @negative(!ts.tensor<[-2], f32>)

// -----

// expected-error @+1 {{cannot read the size expression 'n +'}}
func.func private @expression(!ts.tensor<["n +"], f32>)

// -----

// expected-error @+1 {{expected int, float, bool, str or none}}
%0 = ts.constant complex 1

// -----

// expected-error @+1 {{cannot hold}}
%0 = "ts.constant"() {value = "text"} : () -> !ts.int

// -----

// expected-error @+1 {{which is no kiln.param}}
%0 = ts.read @missing : !ts.tensor<[2], f32>

// -----

kiln.param @w names [] = dense<1.0> : tensor<3xf32>
// expected-error @+1 {{must have its parameter's type}}
%0 = ts.read @w : !ts.tensor<[2], f32>

// -----

// expected-error @+1 {{needs one field name per item}}
%0 = ts.tuple () fields ["a"]

// -----

%key = ts.constant int 1
// expected-error @+1 {{needs a value for each key}}
%0 = ts.dict (%key) : !ts.int

// -----

// expected-error @+1 {{needs a qualified name}}
ts.op "add"() : () -> ()

// -----

// expected-error @+1 {{which is no ts.state}}
%0 = ts.get_state @missing : !ts.int

// -----

ts.state @empty {
  // expected-error @+1 {{must yield 1 values}}
  ts.yield
}

// -----

ts.branch <1> defines ["n"] {
  // expected-error @+1 {{must yield 1 sizes}}
  ts.yield
} else {
  ts.yield sizes <1>
}

// -----

%true = ts.constant bool true
// expected-error @+1 {{a body argument per input, after the iteration number}}
ts.loop %true while %true () : (!ts.bool, !ts.bool) -> () {
  ts.yield %true : !ts.bool
}

// -----

// expected-error @+1 {{needs an initial value per symbol}}
ts.while <1> defines ["i"] = <> () : () -> () {
  ts.yield sizes <1>
}

// -----

func.func @write_back(%x: !ts.tensor<[2], f32>) {
  // expected-error @+1 {{must have the type of the operator's first argument}}
  %0 = ts.write_back %x to "aten::t"()[0] : (!ts.tensor<[2], f32>) -> !ts.tensor<[2], f32>
  return
}
