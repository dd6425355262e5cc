// RUN: kiln-opt %s --kiln-simplify | FileCheck %s
// RUN: kiln-opt %s --kiln-simplify=disable=form-attention | FileCheck %s --check-prefix=DISABLED
// RUN: kiln-opt %s --kiln-simplify=trace -o /dev/null 2>&1 | FileCheck %s --check-prefix=TRACE
// RUN: kiln-opt %s --kiln-simplify=list -o /dev/null 2>&1 | FileCheck %s --check-prefix=LIST
// RUN: not kiln-opt %s --kiln-simplify=disable=magic 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// DISABLED-NOT: kiln.attention
// DISABLED: kiln.softmax
// TRACE: remark: applied form-attention
// LIST: merge-reshapes: Two reshapes are one
// UNKNOWN: no rewrite is named 'magic'

!m = tensor<2x4xf32>
!t = tensor<4x2xf32>
!s = tensor<2x2xf32>
!row = tensor<1x4xf32>

// CHECK-LABEL: @views_cancel
// CHECK-NEXT: return %arg0
func.func @views_cancel(%x: !m) -> !m {
  %0 = kiln.permute %x [1, 0] : (!m) -> !t
  %1 = kiln.permute %0 [1, 0] : (!t) -> !m
  %2 = kiln.reshape %1 : (!m) -> tensor<8xf32>
  %3 = kiln.reshape %2 : (tensor<8xf32>) -> !m
  %none = kiln.slice %x dim 0 start <0> step <1> : (!m) -> tensor<0x4xf32>
  %4 = kiln.concat %none, %3 dim 0 : (tensor<0x4xf32>, !m) -> !m
  return %4 : !m
}

// CHECK-LABEL: @constants_fold
// CHECK-NEXT: return %arg0
func.func @constants_fold(%x: !m) -> !m {
  %0 = kiln.constant 1 : i64 -> tensor<1x1xi64>
  %1 = kiln.cast %0 : (tensor<1x1xi64>) -> tensor<1x1xf32>
  %2 = kiln.broadcast %1 : (tensor<1x1xf32>) -> !m
  %3 = kiln.map mul %2, %x : (!m, !m) -> !m
  return %3 : !m
}

// Widening is exact, and narrowing is not.
// CHECK-LABEL: @casts
// CHECK-NEXT: %[[HALF:.*]] = kiln.cast %arg0 : (tensor<2x4xf32>) -> tensor<2x4xf16>
// CHECK-NEXT: %[[BACK:.*]] = kiln.cast %[[HALF]]
// CHECK-NEXT: return %arg0, %[[BACK]]
func.func @casts(%x: !m) -> (!m, !m) {
  %0 = kiln.cast %x : (!m) -> tensor<2x4xf64>
  %1 = kiln.cast %0 : (tensor<2x4xf64>) -> !m
  %2 = kiln.cast %x : (!m) -> tensor<2x4xf16>
  %3 = kiln.cast %2 : (tensor<2x4xf16>) -> !m
  return %1, %3 : !m, !m
}

// CHECK-LABEL: @map_before_broadcast
// CHECK-NEXT: kiln.map exp %arg0
// CHECK-NEXT: kiln.broadcast
func.func @map_before_broadcast(%x: !row) -> !m {
  %0 = kiln.broadcast %x : (!row) -> !m
  %1 = kiln.map exp %0 : (!m) -> !m
  return %1 : !m
}

!image = tensor<1x2x5xf32>
!channels = tensor<1x2x1xf32>
!filter = tensor<2x2x1xf32>
kiln.param @filter names ["filter"] = dense<2.0> : !filter
kiln.param @scale names ["scale"] = dense<3.0> : !channels

// CHECK-LABEL: @batch_norm
// CHECK: %[[FILTER:.*]] = kiln.map mul {{.*}} -> tensor<2x2x1xf32>
// CHECK: %[[CONV:.*]] = kiln.conv %arg0, %[[FILTER]]
// CHECK: %[[SUM:.*]] = kiln.map add %[[CONV]]
// CHECK-NEXT: return %[[SUM]]
func.func @batch_norm(%x: !image) -> !image {
  %filter = kiln.read @filter : !filter
  %scale = kiln.read @scale : !channels
  %each = kiln.broadcast %scale : (!channels) -> !image
  %0 = kiln.conv %x, %filter strides [1] padding [0] dilations [1] groups 1
      : (!image, !filter) -> !image
  %1 = kiln.map add %0, %each : (!image, !image) -> !image
  %2 = kiln.map mul %1, %each : (!image, !image) -> !image
  %3 = kiln.map add %2, %each : (!image, !image) -> !image
  return %3 : !image
}

// CHECK-LABEL: @attention_of_halves
// CHECK: kiln.attention
// CHECK-NEXT: return
func.func @attention_of_halves(%x: tensor<2x2xf16>) -> !s {
  %0 = kiln.matmul %x, %x : (tensor<2x2xf16>, tensor<2x2xf16>) -> !s
  %1 = kiln.softmax %0 : (!s) -> !s
  %2 = kiln.cast %1 : (!s) -> tensor<2x2xf16>
  %3 = kiln.matmul %2, %x : (tensor<2x2xf16>, tensor<2x2xf16>) -> !s
  return %3 : !s
}

// CHECK-LABEL: @attention
// CHECK-NEXT: kiln.attention %arg0, %arg1, %arg2 bias %arg3 scale 2.5{{0*}}e-01
// CHECK-NEXT: return
func.func @attention(%q: !m, %k: !m, %v: !m, %mask: !s) -> !m {
  %four = kiln.constant 4.0 : f32 -> !s
  %0 = kiln.permute %k [1, 0] : (!m) -> !t
  %1 = kiln.matmul %q, %0 : (!m, !t) -> !s
  %2 = kiln.map div %1, %four : (!s, !s) -> !s
  %3 = kiln.map add %2, %mask : (!s, !s) -> !s
  %4 = kiln.softmax %3 : (!s) -> !s
  %5 = kiln.matmul %4, %v : (!s, !m) -> !m
  return %5 : !m
}

// CHECK-LABEL: @attention_with_two_biases
// CHECK: %[[BIAS:.*]] = kiln.map add
// CHECK: kiln.attention {{.*}} bias %[[BIAS]]
func.func @attention_with_two_biases(%q: !m, %k: !t, %a: !s, %b: tensor<4xf32>) -> !m {
  %0 = kiln.matmul %q, %k : (!m, !t) -> !s
  %1 = kiln.map add %0, %a : (!s, !s) -> !s
  %2 = kiln.reshape %1 : (!s) -> tensor<4xf32>
  %3 = kiln.map add %b, %2 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %4 = kiln.reshape %3 : (tensor<4xf32>) -> !s
  %5 = kiln.softmax %4 : (!s) -> !s
  %6 = kiln.matmul %5, %q : (!s, !m) -> !m
  return %6 : !m
}
