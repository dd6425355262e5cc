// RUN: kiln-opt %s --kiln-mixed-precision | FileCheck %s
// RUN: kiln-opt %s --kiln-mixed-precision --kiln-mixed-precision | FileCheck %s
// RUN: kiln-opt %s --kiln-mixed-precision=dtype=bf16 | FileCheck %s --check-prefix=BF16
// RUN: kiln-opt %s --kiln-mixed-precision=keep-output-dtype=false | FileCheck %s --check-prefix=LEFT

!m = tensor<4x4xf32>
// CHECK: module attributes {kiln.precision = "f16"}
kiln.param @w names ["w"] = dense<0.5> : !m
kiln.param @table names ["table"] = dense<0.5> : tensor<1024x4xf32>

// CHECK-LABEL: func @each_value_is_cast_once_beneath_its_views
// CHECK-NEXT:    %[[X:.*]] = kiln.cast %arg0 {{.*}} -> tensor<4x4xf16>
// CHECK-NEXT:    %[[READ:.*]] = kiln.read @w
// CHECK-NEXT:    %[[W:.*]] = kiln.cast checked %[[READ]]
// CHECK-NEXT:    %[[T:.*]] = kiln.permute %[[W]]
// CHECK-NEXT:    kiln.matmul %[[X]], %[[W]] {{.*}} -> tensor<4x4xf32>
// CHECK-NEXT:    kiln.matmul %[[X]], %[[T]]
// CHECK-NEXT:    kiln.map add {{.*}} -> tensor<4x4xf32>
// BF16: kiln.matmul {{.*}} (tensor<4x4xbf16>, tensor<4x4xbf16>)
// LEFT: func @each_value_is_cast_once_beneath_its_views(%arg0: tensor<4x4xf32>) -> tensor<4x4xf16>
func.func @each_value_is_cast_once_beneath_its_views(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %t = kiln.permute %w [1, 0] : (!m) -> !m
  %0 = kiln.matmul %x, %w : (!m, !m) -> !m
  %1 = kiln.matmul %x, %t : (!m, !m) -> !m
  %2 = kiln.map add %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: func @outputs_are_restored
// CHECK:         %[[ROWS:.*]] = kiln.gather {{.*}} -> tensor<4x4xf16>
// CHECK-NEXT:    %[[WIDE:.*]] = kiln.cast %[[ROWS]] {{.*}} -> tensor<4x4xf32>
// CHECK-NEXT:    %[[TANH:.*]] = kiln.map tanh %[[ROWS]] {{.*}} -> tensor<4x4xf16>
// CHECK-NEXT:    %[[OUT:.*]] = kiln.cast %[[TANH]] {{.*}} -> tensor<4x4xf32>
// CHECK-NEXT:    %[[SOFT:.*]] = kiln.softmax %[[OUT]]
// CHECK-NEXT:    return %[[WIDE]], %[[OUT]], %[[OUT]], %[[SOFT]], %arg1
func.func @outputs_are_restored(%ids: tensor<4x4xi64>, %x: !m) -> (!m, !m, !m, !m, !m) {
  %table = kiln.read @table : tensor<1024x4xf32>
  %0 = kiln.gather %table[%ids] dims [-1, 1] : (tensor<1024x4xf32>, tensor<4x4xi64>) -> !m
  %1 = kiln.map tanh %0 : (!m) -> !m
  %2 = kiln.softmax %1 : (!m) -> !m
  return %0, %1, %1, %2, %x : !m, !m, !m, !m, !m
}

// CHECK-LABEL: func @a_residual_is_stored_once
// CHECK:         %[[H:.*]] = kiln.matmul
// CHECK-NEXT:    %[[HALF:.*]] = kiln.cast %[[H]]
// CHECK-NEXT:    %[[WIDE:.*]] = kiln.cast %[[HALF]]
// CHECK-NEXT:    %[[NEXT:.*]] = kiln.matmul %[[HALF]]
// CHECK-NEXT:    kiln.map add %[[WIDE]], %[[NEXT]]
func.func @a_residual_is_stored_once(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %0 = kiln.matmul %x, %w : (!m, !m) -> !m
  %1 = kiln.matmul %0, %w : (!m, !m) -> !m
  %2 = kiln.map add %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: func @other_dtypes_are_untouched
// CHECK-NOT:     kiln.cast
func.func @other_dtypes_are_untouched(%d: tensor<4x4xf64>, %i: tensor<4x4xi32>)
    -> (tensor<4x4xf64>, tensor<4x4xi32>) {
  %0 = kiln.matmul %d, %d : (tensor<4x4xf64>, tensor<4x4xf64>) -> tensor<4x4xf64>
  %1 = kiln.matmul %i, %i : (tensor<4x4xi32>, tensor<4x4xi32>) -> tensor<4x4xi32>
  return %0, %1 : tensor<4x4xf64>, tensor<4x4xi32>
}

!signal = tensor<4x4x1xf32>

// CHECK-LABEL: func @the_convolution_that_waits_is_rounded
// CHECK:         kiln.conv
// CHECK-NEXT:    kiln.conv
// BF16-LABEL: func @the_convolution_that_waits_is_rounded
// BF16:         %[[FIRST:.*]] = kiln.conv
// BF16-NEXT:    kiln.cast %[[FIRST]] {{.*}} -> tensor<4x4x1xbf16>
// BF16:         %[[SECOND:.*]] = kiln.conv
// BF16-NEXT:    kiln.map add %{{.*}}, %[[SECOND]]
func.func @the_convolution_that_waits_is_rounded(%x: !signal, %y: !signal) -> !signal {
  %0 = kiln.conv %x, %y strides [1] padding [0] dilations [1] groups 1 : (!signal, !signal) -> !signal
  %1 = kiln.conv %y, %x strides [1] padding [0] dilations [1] groups 1 : (!signal, !signal) -> !signal
  %2 = kiln.map add %0, %1 : (!signal, !signal) -> !signal
  return %2 : !signal
}
