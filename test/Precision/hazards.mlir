// RUN: kiln-opt %s --kiln-mixed-precision | FileCheck %s

!m = tensor<4x4xf32>
kiln.param @w names ["w"] = dense<0.5> : !m
kiln.param @large names ["large"] = dense<1.0e5> : !m
kiln.param @small names ["small"] = dense<1.0e-6> : !m
kiln.state @kept = @w

// CHECK-LABEL: func @huge_constant
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @huge_constant(%x: !m) -> !m {
  %c = kiln.constant -1.0e9 : f32 -> !m
  %v = kiln.map add %x, %c : (!m, !m) -> !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @softmax_ends_it
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf16>,
func.func @softmax_ends_it(%x: !m) -> !m {
  %c = kiln.constant -1.0e9 : f32 -> !m
  %0 = kiln.map add %x, %c : (!m, !m) -> !m
  %v = kiln.softmax %0 : (!m) -> !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @a_bounded_function_ends_it
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf16>,
func.func @a_bounded_function_ends_it(%x: !m) -> !m {
  %c = kiln.constant -1.0e9 : f32 -> !m
  %0 = kiln.map add %x, %c : (!m, !m) -> !m
  %v = kiln.map tanh %0 : (!m) -> !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @a_far_limit_is_no_hazard
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf16>,
func.func @a_far_limit_is_no_hazard(%x: !m) -> !m {
  %c = kiln.constant -1.0e9 : f32 -> !m
  %v = kiln.map max %x, %c : (!m, !m) -> !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @tiny_epsilon
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @tiny_epsilon(%x: !m) -> !m {
  %c = kiln.constant 1.0e-9 : f32 -> !m
  %v = kiln.map add %x, %c : (!m, !m) -> !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @tiny_divisor
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @tiny_divisor(%x: !m) -> !m {
  %c = kiln.constant 1.0e-9 : f32 -> !m
  %v = kiln.map div %x, %c : (!m, !m) -> !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @huge_divisor
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @huge_divisor(%x: !m) -> !m {
  %c = kiln.constant 1.0e9 : f32 -> !m
  %v = kiln.map div %x, %c : (!m, !m) -> !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @large_weight
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @large_weight(%x: !m) -> !m {
  %v = kiln.map neg %x : (!m) -> !m
  %w = kiln.read @large : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @small_weight
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @small_weight(%x: !m) -> !m {
  %v = kiln.map neg %x : (!m) -> !m
  %w = kiln.read @small : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @weight_folded_out_of_range
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @weight_folded_out_of_range(%x: !m) -> !m {
  %v = kiln.map neg %x : (!m) -> !m
  %0 = kiln.read @w : !m
  %1 = kiln.read @small : !m
  %w = kiln.map div %0, %1 : (!m, !m) -> !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @weight_folded_into_range
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf16>,
func.func @weight_folded_into_range(%x: !m) -> !m {
  %v = kiln.map neg %x : (!m) -> !m
  %0 = kiln.read @large : !m
  %w = kiln.map sqrt %0 : (!m) -> !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @square
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @square(%x: !m) -> !m {
  %v = kiln.map mul %x, %x : (!m, !m) -> !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @a_handwritten_norm_ends_it
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf16>,
func.func @a_handwritten_norm_ends_it(%x: !m) -> !m {
  %c = kiln.constant -1.0e9 : f32 -> !m
  %0 = kiln.map add %x, %c : (!m, !m) -> !m
  %1 = kiln.map mul %0, %0 : (!m, !m) -> !m
  %2 = kiln.map sqrt %1 : (!m) -> !m
  %v = kiln.map div %0, %2 : (!m, !m) -> !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @exponential
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @exponential(%x: !m) -> !m {
  %v = kiln.map exp %x : (!m) -> !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @long_sum
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @long_sum(%x: tensor<4x4x99xf32>) -> !m {
  %0 = kiln.reduce sum %x dims [2] : (tensor<4x4x99xf32>) -> tensor<4x4x1xf32>
  %v = kiln.reshape %0 : (tensor<4x4x1xf32>) -> !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @a_mean_ends_it
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf16>,
func.func @a_mean_ends_it(%x: tensor<4x4x99xf32>) -> !m {
  %0 = kiln.reduce sum %x dims [2] : (tensor<4x4x99xf32>) -> tensor<4x4x1xf32>
  %s = kiln.reshape %0 : (tensor<4x4x1xf32>) -> !m
  %c = kiln.constant 99.0 : f32 -> !m
  %v = kiln.map div %s, %c : (!m, !m) -> !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @integers
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @integers(%i: tensor<4x4xi64>) -> !m {
  %v = kiln.cast %i : (tensor<4x4xi64>) -> !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @a_sine_ends_it
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf16>,
func.func @a_sine_ends_it(%i: tensor<4x4xi64>) -> !m {
  %0 = kiln.cast %i : (tensor<4x4xi64>) -> !m
  %v = kiln.map sin %0 : (!m) -> !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @bytes_are_exact
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf16>,
func.func @bytes_are_exact(%i: tensor<4x4xui8>) -> !m {
  %v = kiln.cast %i : (tensor<4x4xui8>) -> !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @through_a_loop
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @through_a_loop(%x: !m) -> !m {
  %v = kiln.while <"lt(i, 3)"> defines ["i"] = <0> (%x) : (!m) -> !m {
  ^bb0(%carried: !m):
    %0 = kiln.map mul %carried, %carried : (!m, !m) -> !m
    kiln.yield <"i + 1"> %0 : !m
  }
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @through_a_state
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @through_a_state(%x: !m) -> !m {
  %v = kiln.read_state @kept : !m
  %0 = kiln.map exp %x : (!m) -> !m
  kiln.write_state @kept = %0 : !m
  %w = kiln.read @w : !m
  %y = kiln.matmul %v, %w : (!m, !m) -> !m
  return %y : !m
}
