// RUN: kiln-opt %s --kiln-mixed-precision | FileCheck %s
// RUN: kiln-opt %s --kiln-mixed-precision=report 2>&1 | FileCheck %s --check-prefix=REPORT
// REPORT: kept in fp32: matmul: an error that sin magnifies

!m = tensor<2x2xf32>
kiln.param @w names ["w"] = dense<[[0.5, -0.5], [0.25, 0.5]]> : !m
kiln.state @kept = @w

// CHECK-LABEL: func @an_angle_and_not_what_follows
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf32>,
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf16>,
func.func @an_angle_and_not_what_follows(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %h = kiln.matmul %x, %w : (!m, !m) -> !m
  %0 = kiln.map sin %h : (!m) -> !m
  %y = kiln.matmul %0, %w : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @a_norm_bounds_an_angle
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf16>,
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf32>,
func.func @a_norm_bounds_an_angle(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %h = kiln.matmul %x, %w : (!m, !m) -> !m
  %0 = kiln.normalize %h epsilon 1.0e-5 : (!m) -> !m
  %1 = kiln.matmul %0, %w : (!m, !m) -> !m
  %y = kiln.map cos %1 : (!m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @but_not_one_that_is_scaled_up
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf32>,
func.func @but_not_one_that_is_scaled_up(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %h = kiln.matmul %x, %w : (!m, !m) -> !m
  %c = kiln.constant 100.0 : f32 -> !m
  %0 = kiln.map tanh %h : (!m) -> !m
  %1 = kiln.map mul %0, %c : (!m, !m) -> !m
  %y = kiln.map cos %1 : (!m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @a_remainder
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf32>,
func.func @a_remainder(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %h = kiln.matmul %x, %w : (!m, !m) -> !m
  %c = kiln.constant 1.0 : f32 -> !m
  %y = kiln.map rem %h, %c : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @a_conversion_to_integers
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf32>,
func.func @a_conversion_to_integers(%x: !m) -> tensor<2x2xi64> {
  %w = kiln.read @w : !m
  %h = kiln.matmul %x, %w : (!m, !m) -> !m
  %y = kiln.cast %h : (!m) -> tensor<2x2xi64>
  return %y : tensor<2x2xi64>
}

// CHECK-LABEL: func @a_conversion_to_bytes
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf16>,
func.func @a_conversion_to_bytes(%x: !m) -> tensor<2x2xui8> {
  %w = kiln.read @w : !m
  %h = kiln.matmul %x, %w : (!m, !m) -> !m
  %0 = kiln.map round %h : (!m) -> !m
  %y = kiln.cast %0 : (!m) -> tensor<2x2xui8>
  return %y : tensor<2x2xui8>
}

// CHECK-LABEL: func @the_logarithm_of_a_square
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf32>,
func.func @the_logarithm_of_a_square(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %h = kiln.matmul %x, %w : (!m, !m) -> !m
  %0 = kiln.map mul %h, %h : (!m, !m) -> !m
  %y = kiln.map log1p %0 : (!m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @a_logarithm_that_stays_away_from_zero
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf16>,
func.func @a_logarithm_that_stays_away_from_zero(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %h = kiln.matmul %x, %w : (!m, !m) -> !m
  %c = kiln.constant 0.0 : f32 -> !m
  %0 = kiln.map max %h, %c : (!m, !m) -> !m
  %y = kiln.map log1p %0 : (!m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @the_logarithm_of_a_softmax
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf16>,
func.func @the_logarithm_of_a_softmax(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %h = kiln.matmul %x, %w : (!m, !m) -> !m
  %0 = kiln.softmax %h : (!m) -> !m
  %y = kiln.map log %0 : (!m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @a_magnitude
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf16>,
func.func @a_magnitude(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %h = kiln.matmul %x, %w : (!m, !m) -> !m
  %0 = kiln.map mul %h, %h : (!m, !m) -> !m
  %y = kiln.map sqrt %0 : (!m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @the_root_of_a_magnitude
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf32>,
func.func @the_root_of_a_magnitude(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %h = kiln.matmul %x, %w : (!m, !m) -> !m
  %0 = kiln.map mul %h, %h : (!m, !m) -> !m
  %1 = kiln.map sqrt %0 : (!m) -> !m
  %y = kiln.map sqrt %1 : (!m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @a_divisor
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf32>,
func.func @a_divisor(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %h = kiln.matmul %x, %w : (!m, !m) -> !m
  %y = kiln.map div %x, %h : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @a_dividend
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf16>,
func.func @a_dividend(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %h = kiln.matmul %x, %w : (!m, !m) -> !m
  %y = kiln.map div %h, %x : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @through_a_loop
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf32>,
func.func @through_a_loop(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %h = kiln.matmul %x, %w : (!m, !m) -> !m
  %a, %y = kiln.while <"lt(i, 3)"> defines ["i"] = <0> (%x, %x) : (!m, !m) -> (!m, !m) {
  ^bb0(%angle: !m, %last: !m):
    %0 = kiln.map tan %angle : (!m) -> !m
    kiln.yield <"i + 1"> %h, %0 : !m, !m
  }
  return %y : !m
}

// CHECK-LABEL: func @through_a_state
// CHECK:         kiln.matmul {{.*}} (tensor<2x2xf32>,
func.func @through_a_state(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %h = kiln.matmul %x, %w : (!m, !m) -> !m
  %0 = kiln.read_state @kept : !m
  kiln.write_state @kept = %h : !m
  %y = kiln.map floor %0 : (!m) -> !m
  return %y : !m
}
