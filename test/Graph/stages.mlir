// RUN: kiln-opt %s --kiln-simplify --split-input-file --verify-diagnostics

// expected-error @below {{--kiln-simplify needs the kiln dialect: run --kiln-frontend first}}
func.func @untyped(%x: tensor<*xf32>) {
  return
}

// -----

// expected-error @below {{--kiln-simplify needs functions with bodies}}
func.func private @declared()

// -----

func.func @undefined_size() {
  // expected-error @below {{the size 'n' is used before it is defined}}
  %0 = kiln.size <"n"> : tensor<i64>
  return
}

// -----

// expected-error @below {{the size 2*n uses 'n', which no input has on its own}}
func.func @computed_input(%x: tensor<?xf32, #kiln.shape<"2*n">>) {
  return
}

// -----

// expected-error @below {{must be a sum or product of names and numbers, not div(n, 2)}}
func.func @divided_input(%x: tensor<?x?xf32, #kiln.shape<"n", "div(n, 2)">>) {
  return
}

// -----

func.func @lowered() {
  // expected-error @below {{this IR is lowered beyond it, to 'arith.constant'}}
  %0 = arith.constant 1 : i32
  return
}

// -----

// expected-error @below {{kiln.writes on result 0 must be the index of an input of the same type}}
func.func @writes_nothing(%x: tensor<2xf32>) -> (tensor<2xf32> {kiln.writes = 1}) {
  return %x : tensor<2xf32>
}
