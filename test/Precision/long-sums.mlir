// RUN: kiln-opt %s --kiln-mixed-precision | FileCheck %s

!m = tensor<4x4xf32>
!wide = tensor<4x99xf32>
!tall = tensor<99x4xf32>
kiln.param @w names ["w"] = dense<0.5> : !m
kiln.param @ones names ["ones"] = dense<1.0> : !tall
kiln.param @mean names ["mean"] = dense<0.01> : !tall
kiln.state @total = @w

// CHECK-LABEL: func @a_deep_product_of_activations
// CHECK:         kiln.matmul {{.*}} (tensor<4x99xf16>,
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @a_deep_product_of_activations(%k: !wide, %v: !tall, %q: !m) -> !m {
  %0 = kiln.matmul %k, %v : (!wide, !tall) -> !m
  %1 = kiln.matmul %q, %0 : (!m, !m) -> !m
  return %1 : !m
}

// CHECK-LABEL: func @a_shallow_one
// CHECK-COUNT-2: kiln.matmul {{.*}} (tensor<4x4xf16>,
func.func @a_shallow_one(%k: !m, %v: !m, %q: !m) -> !m {
  %0 = kiln.matmul %k, %v : (!m, !m) -> !m
  %1 = kiln.matmul %q, %0 : (!m, !m) -> !m
  return %1 : !m
}

// CHECK-LABEL: func @a_softmax_along_the_sum
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf16>,
func.func @a_softmax_along_the_sum(%k: !wide, %v: !tall, %q: !m) -> !m {
  %p = kiln.softmax %k : (!wide) -> !wide
  %0 = kiln.matmul %p, %v : (!wide, !tall) -> !m
  %1 = kiln.matmul %q, %0 : (!m, !m) -> !m
  return %1 : !m
}

// CHECK-LABEL: func @a_softmax_across_the_sum
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @a_softmax_across_the_sum(%k: !wide, %v: !tall, %q: !m) -> !m {
  %p = kiln.softmax %v : (!tall) -> !tall
  %0 = kiln.matmul %k, %p : (!wide, !tall) -> !m
  %1 = kiln.matmul %q, %0 : (!m, !m) -> !m
  return %1 : !m
}

// CHECK-LABEL: func @weights_of_one_sign
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @weights_of_one_sign(%k: !wide, %q: !m) -> !m {
  %w = kiln.read @ones : !tall
  %0 = kiln.matmul %k, %w : (!wide, !tall) -> !m
  %1 = kiln.matmul %q, %0 : (!m, !m) -> !m
  return %1 : !m
}

// CHECK-LABEL: func @weights_of_a_mean
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf16>,
func.func @weights_of_a_mean(%k: !wide, %q: !m) -> !m {
  %w = kiln.read @mean : !tall
  %0 = kiln.matmul %k, %w : (!wide, !tall) -> !m
  %1 = kiln.matmul %q, %0 : (!m, !m) -> !m
  return %1 : !m
}

// CHECK-LABEL: func @a_sum_over_iterations
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @a_sum_over_iterations(%x: !m, %q: !m) -> !m {
  %0 = kiln.while <"lt(i, 999)"> defines ["i"] = <0> (%x) : (!m) -> !m {
  ^bb0(%sum: !m):
    %next = kiln.map add %sum, %x : (!m, !m) -> !m
    kiln.yield <"i + 1"> %next : !m
  }
  %1 = kiln.matmul %q, %0 : (!m, !m) -> !m
  return %1 : !m
}

// CHECK-LABEL: func @a_sum_over_calls
// CHECK:         kiln.matmul {{.*}} (tensor<4x4xf32>,
func.func @a_sum_over_calls(%x: !m, %q: !m) -> !m {
  %sum = kiln.read_state @total : !m
  %0 = kiln.map add %sum, %x : (!m, !m) -> !m
  kiln.write_state @total = %0 : !m
  %1 = kiln.matmul %q, %0 : (!m, !m) -> !m
  return %1 : !m
}
