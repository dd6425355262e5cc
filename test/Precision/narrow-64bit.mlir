// RUN: kiln-opt %s --split-input-file --verify-diagnostics --kiln-narrow-64bit --kiln-narrow-64bit \
// RUN:   | FileCheck %s

// expected-warning@unknown {{computes 2 i64 ops in i32 and 1 f64 ops in f32}}
// expected-note@unknown {{narrowed inputs, whose values must fit: input0, input1}}

// CHECK-LABEL: func @forward(%arg0: tensor<2xi64>, %arg1: tensor<9xf64>) -> tensor<2xf64>
// CHECK-DAG:     kiln.cast checked %arg0 {{.*}} -> tensor<2xi32>
// CHECK-DAG:     kiln.cast checked %arg1 {{.*}} -> tensor<9xf32>
// CHECK:         kiln.map add {{.*}} -> tensor<2xi32>
// CHECK:         kiln.gather {{.*}} (tensor<9xf32>, tensor<2xi64>) -> tensor<2xf32>
// CHECK-NEXT:    kiln.cast {{.*}} -> tensor<2xf64>
func.func @forward(%ids: tensor<2xi64>, %x: tensor<9xf64>) -> tensor<2xf64> {
  %0 = kiln.iota dim 0 : tensor<2xi64>
  %1 = kiln.map add %ids, %0 : (tensor<2xi64>, tensor<2xi64>) -> tensor<2xi64>
  %2 = kiln.gather %x[%1] dims [-1] : (tensor<9xf64>, tensor<2xi64>) -> tensor<2xf64>
  return %2 : tensor<2xf64>
}

// -----

// expected-warning@unknown {{found nothing to narrow}}
func.func @forward(%x: tensor<2xf32>) -> tensor<2xf32> {
  return %x : tensor<2xf32>
}

// -----

func.func @forward() -> tensor<i64> {
  // expected-error@+1 {{the constant 2147483648 does not fit in i32}}
  %0 = kiln.constant 2147483648 : i64 -> tensor<i64>
  return %0 : tensor<i64>
}

// -----

func.func @forward() -> tensor<f64> {
  // expected-error@+1 {{does not fit in f32}}
  %0 = kiln.constant 1.0e-60 : f64 -> tensor<f64>
  return %0 : tensor<f64>
}
