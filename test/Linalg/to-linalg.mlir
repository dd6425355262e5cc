// RUN: kiln-opt %s --kiln-to-linalg --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=kiln.

!x = tensor<?x4xf32, #kiln.shape<"n", 4>>
kiln.param @w names ["w"] = dense<2.0> : tensor<4x4xf32>

// CHECK-LABEL: func.func @forward(%arg0: tensor<?x4xf32> {ml_program.identifier = "x"})
// CHECK-SAME: -> (tensor<?x4xi8> {ml_program.identifier = "output0"})
// CHECK: tensor.dim %arg0
// CHECK: cf.assert %{{.*}}, "n is too long"
// CHECK: arith.constant dense<2.0{{.*}}> : tensor<4x4xf32>
// CHECK: linalg.matmul
// CHECK: linalg.softmax dimension(1)
func.func @forward(%x: !x {kiln.name = "x"}) -> tensor<?x4xui8, #kiln.shape<"n", 4>> {
  kiln.check <"lt(n, 9)"> else "{0} is too long" <"n">
  %w = kiln.read @w : tensor<4x4xf32>
  %0 = kiln.matmul %x, %w : (!x, tensor<4x4xf32>) -> !x
  %1 = kiln.softmax %0 : (!x) -> !x
  %2 = kiln.cast %1 : (!x) -> tensor<?x4xui8, #kiln.shape<"n", 4>>
  return %2 : tensor<?x4xui8, #kiln.shape<"n", 4>>
}

// -----

kiln.param @zero names [] = dense<0.0> : tensor<f32>
kiln.state @total = @zero

func.func @forward(%x: tensor<f32>) {
  kiln.if <1> defines [] {
    // expected-error @below {{needs a state to be written outside branches and loops}}
    kiln.write_state @total = %x : tensor<f32>
    kiln.yield <>
  } else {
    kiln.yield <>
  }
  return
}

// -----

// CHECK-LABEL: func.func @named_sizes
// CHECK: cf.assert %{{.*}}, "the size 'n' is out of its bounds"
// CHECK: cf.assert %{{.*}}, "the inputs disagree on the size 'n'"
// CHECK: tensor.expand_shape %arg0 {{\[}}[0], [1, 2]]
!x = tensor<?x6xf32, #kiln.shape<"n", 6>>
!y = tensor<?x2x3xf32, #kiln.shape<"n", 2, 3>>
module attributes {kiln.bounds = {n = array<i64: 1, 8>}} {
  func.func @named_sizes(%x: !x, %other: !x) -> !y {
    %0 = kiln.reshape %x : (!x) -> !y
    return %0 : !y
  }
}

// -----

func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{linalg has no way to call the external kernel 'scale'}}
  %0 = kiln.extern "scale"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
