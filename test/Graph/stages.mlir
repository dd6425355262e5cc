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

// expected-error @below {{an input's size must be a number or a name, not 2*n}}
func.func @computed_input(%x: tensor<?xf32, #kiln.shape<"2*n">>) {
  return
}
