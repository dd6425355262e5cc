// RUN: kiln-opt %s --kiln-simplify | FileCheck %s

// The zero point's share is the sum of each column, times 3.
// CHECK-LABEL: func @scales_by_row_move_past_a_matmul
// CHECK:         %[[W:.*]] = kiln.permute %arg2
// CHECK:         %[[SUMS:.*]] = kiln.matmul %arg0, %[[W]] {{.*}} -> tensor<2x4xi32>
// CHECK:         kiln.reduce sum {{.*}} -> tensor<1x4xi32>
// CHECK:         kiln.dequantize %[[SUMS]]
func.func @scales_by_row_move_past_a_matmul(%x: tensor<2x8xui8>, %s: tensor<2x1xf32>, %w: tensor<4x8xi8>) -> tensor<2x4xf32> {
  %rows = kiln.broadcast %s : (tensor<2x1xf32>) -> tensor<2x8xf32>
  %half = kiln.constant 0.5 : f32 -> tensor<4x8xf32>
  %a.zero = kiln.constant 3 : ui8 -> tensor<2x8xui8>
  %a = kiln.dequantize %x, %rows, %a.zero : (tensor<2x8xui8>, tensor<2x8xf32>, tensor<2x8xui8>) -> tensor<2x8xf32>
  %b.zero = kiln.constant 0 : i8 -> tensor<4x8xi8>
  %b = kiln.dequantize %w, %half, %b.zero : (tensor<4x8xi8>, tensor<4x8xf32>, tensor<4x8xi8>) -> tensor<4x8xf32>
  %t = kiln.permute %b [1, 0] : (tensor<4x8xf32>) -> tensor<8x4xf32>
  %0 = kiln.matmul %a, %t : (tensor<2x8xf32>, tensor<8x4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: func @scales_along_the_depth_do_not
// CHECK:         kiln.matmul {{.*}} -> tensor<2x2xf32>
func.func @scales_along_the_depth_do_not(%x: tensor<2x2xi8>, %s: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %a.zero = kiln.constant 0 : i8 -> tensor<2x2xi8>
  %a = kiln.dequantize %x, %s, %a.zero : (tensor<2x2xi8>, tensor<2x2xf32>, tensor<2x2xi8>) -> tensor<2x2xf32>
  %0 = kiln.matmul %a, %a : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}

// CHECK-LABEL: func @a_deep_sum_is_taken_in_parts
// CHECK:         kiln.matmul {{.*}} (tensor<1x65536xi8>, tensor<65536x1xi8>)
// CHECK:         kiln.matmul {{.*}} (tensor<1x4464xi8>, tensor<4464x1xi8>)
// CHECK:         kiln.map add {{.*}} -> tensor<1x1xf32>
func.func @a_deep_sum_is_taken_in_parts(%x: tensor<1x70000xi8>) -> tensor<1x1xf32> {
  %half = kiln.constant 0.5 : f32 -> tensor<1x70000xf32>
  %a.zero = kiln.constant 0 : i8 -> tensor<1x70000xi8>
  %a = kiln.dequantize %x, %half, %a.zero : (tensor<1x70000xi8>, tensor<1x70000xf32>, tensor<1x70000xi8>) -> tensor<1x70000xf32>
  %t = kiln.reshape %a : (tensor<1x70000xf32>) -> tensor<70000x1xf32>
  %0 = kiln.matmul %a, %t : (tensor<1x70000xf32>, tensor<70000x1xf32>) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// CHECK-LABEL: func @padding_holds_the_zero_point
// CHECK:         %[[FILL:.*]] = kiln.constant 3 : ui8 -> tensor<1x2x4xui8>
// CHECK:         %[[PADDED:.*]] = kiln.insert %arg0 into %[[FILL]]
// CHECK:         kiln.conv %[[PADDED]], %arg1 strides [1] padding [0]
func.func @padding_holds_the_zero_point(%x: tensor<1x2x2xui8>, %w: tensor<1x2x2xi8>) -> tensor<1x1x3xf32> {
  %half = kiln.constant 0.5 : f32 -> tensor<1x2x2xf32>
  %a.zero = kiln.constant 3 : ui8 -> tensor<1x2x2xui8>
  %a = kiln.dequantize %x, %half, %a.zero : (tensor<1x2x2xui8>, tensor<1x2x2xf32>, tensor<1x2x2xui8>) -> tensor<1x2x2xf32>
  %b.zero = kiln.constant 0 : i8 -> tensor<1x2x2xi8>
  %b = kiln.dequantize %w, %half, %b.zero : (tensor<1x2x2xi8>, tensor<1x2x2xf32>, tensor<1x2x2xi8>) -> tensor<1x2x2xf32>
  %0 = kiln.conv %a, %b strides [1] padding [1] dilations [1] groups 1
      : (tensor<1x2x2xf32>, tensor<1x2x2xf32>) -> tensor<1x1x3xf32>
  return %0 : tensor<1x1x3xf32>
}

// CHECK-LABEL: func @only_an_equal_pair_cancels
// CHECK:         %[[OTHER:.*]] = kiln.quantize
// CHECK:         return %arg0, %[[OTHER]]
func.func @only_an_equal_pair_cancels(%x: tensor<4xi8>, %s: tensor<4xf32>) -> (tensor<4xi8>, tensor<4xi8>) {
  %half = kiln.constant 0.5 : f32 -> tensor<4xf32>
  %a.zero = kiln.constant 1 : i8 -> tensor<4xi8>
  %a = kiln.dequantize %x, %half, %a.zero : (tensor<4xi8>, tensor<4xf32>, tensor<4xi8>) -> tensor<4xf32>
  %0 = kiln.quantize %a, %half, %a.zero : (tensor<4xf32>, tensor<4xf32>, tensor<4xi8>) -> tensor<4xi8>
  %1 = kiln.quantize %a, %s, %a.zero : (tensor<4xf32>, tensor<4xf32>, tensor<4xi8>) -> tensor<4xi8>
  return %0, %1 : tensor<4xi8>, tensor<4xi8>
}

!bytes = tensor<1x4xi8>
!reals = tensor<1x4xf32>

// CHECK-LABEL: func @view_before_dequantize
// CHECK:         %[[BYTES:.*]] = kiln.slice %arg0
// CHECK:         kiln.dequantize %[[BYTES]]
// CHECK-NEXT:    return
func.func @view_before_dequantize(%x: !bytes, %s: !reals, %z: !bytes) -> tensor<1x2xf32> {
  %0 = kiln.dequantize %x, %s, %z : (!bytes, !reals, !bytes) -> !reals
  %1 = kiln.slice %0 dim 1 start <1> step <1> : (!reals) -> tensor<1x2xf32>
  return %1 : tensor<1x2xf32>
}

// CHECK-LABEL: func @view_before_dequantize_leaves_a_broadcast
// CHECK-NEXT:    kiln.dequantize %arg0
// CHECK-NEXT:    kiln.broadcast
func.func @view_before_dequantize_leaves_a_broadcast(%x: !bytes, %s: !reals, %z: !bytes) -> tensor<3x4xf32> {
  %0 = kiln.dequantize %x, %s, %z : (!bytes, !reals, !bytes) -> !reals
  %1 = kiln.broadcast %0 : (!reals) -> tensor<3x4xf32>
  return %1 : tensor<3x4xf32>
}
