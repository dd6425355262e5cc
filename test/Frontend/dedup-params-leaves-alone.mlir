// RUN: kiln-opt %s --split-input-file --kiln-infer-types -o %t
// RUN: kiln-opt %t --split-input-file --kiln-dedup-params | diff - %t

// Equal bytes, of other dtypes or shapes.
kiln.param @floats names [] = dense<0.0> : tensor<2xf32>
kiln.param @integers names [] = dense<0> : tensor<2xi32>
kiln.param @row names [] = dense<0.0> : tensor<1x2xf32>
func.func @forward() -> (!ts.tensor<[2], f32>, !ts.tensor<[2], i32>, !ts.tensor<[1, 2], f32>) {
  %0 = ts.read @floats : !ts.tensor<[2], f32>
  %1 = ts.read @integers : !ts.tensor<[2], i32>
  %2 = ts.read @row : !ts.tensor<[1, 2], f32>
  return %0, %1, %2 : !ts.tensor<[2], f32>, !ts.tensor<[2], i32>, !ts.tensor<[1, 2], f32>
}

// -----

// Zeros that compare equal, and differ in their sign.
!v = !ts.tensor<[2], f32>
kiln.param @plus names [] = dense<0.0> : tensor<2xf32>
kiln.param @minus names [] = dense<-0.0> : tensor<2xf32>
func.func @forward() -> (!v, !v) {
  %0 = ts.read @plus : !v
  %1 = ts.read @minus : !v
  return %0, %1 : !v, !v
}

// -----

// A named parameter can be given another value, which the constant must not take.
!v = !ts.tensor<[2], f32>
kiln.param @named names ["named"] = dense<1.0> : tensor<2xf32>
kiln.param @constant names [] = dense<1.0> : tensor<2xf32>
func.func @forward() -> (!v, !v) {
  %0 = ts.read @named : !v
  %1 = ts.read @constant : !v
  return %0, %1 : !v, !v
}

// -----

// A constant that is written through a view.
!v = !ts.tensor<[2], f32>
kiln.param @kept names [] = dense<1.0> : tensor<2xf32>
kiln.param @written names [] = dense<1.0> : tensor<2xf32>
func.func @forward() -> (!v, !v) {
  %zero = ts.constant int 0
  %0 = ts.read @kept : !v
  %1 = ts.read @written : !v
  %2 = ts.op "aten::select.int"(%1, %zero, %zero) : (!v, !ts.int, !ts.int) -> !ts.tensor
  %3 = ts.op "aten::neg_"(%2) : (!ts.tensor) -> !ts.tensor
  return %0, %1 : !v, !v
}
