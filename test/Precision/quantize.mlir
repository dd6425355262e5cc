// RUN: kiln-opt %s --kiln-quantize | FileCheck %s
// RUN: kiln-opt %s --kiln-quantize --kiln-quantize | FileCheck %s
// RUN: kiln-opt %s --kiln-quantize=bits=4 | FileCheck %s --check-prefix=INT4
// RUN: kiln-opt %s --kiln-quantize='report fp32-ops=conv' 2>&1 | FileCheck %s --check-prefix=REPORT
// RUN: not kiln-opt %s --kiln-quantize=bits=3 2>&1 | FileCheck %s --check-prefix=BITS
// RUN: not kiln-opt %s --kiln-quantize --kiln-mixed-precision 2>&1 | FileCheck %s --check-prefix=TWICE

// REPORT: of the weights are stored in int8; {{.*}} FLOPs read int8 weights
// REPORT: kept in fp32: matmul: too few weights to a result for integers to gain
// REPORT: kept in fp32: conv: as asked
// BITS: error: --kiln-quantize: bits must be 8 or 4
// TWICE: error: the model is in mixed int8 already

!x = tensor<2x120xf32>
!w = tensor<120x64xf32>
!t = tensor<64x120xf32>
!y = tensor<2x64xf32>
// CHECK: module attributes {kiln.precision = "int8"}
kiln.param @a names ["a"] = dense<0.5> : !w
kiln.param @b names ["b"] = dense<0.5> : !w
kiln.param @table names ["table"] = dense<0.5> : !t
kiln.param @small names ["small"] = dense<0.5> : tensor<120x2xf32>
kiln.param @filter names ["filter"] = dense<0.5> : tensor<16x2x8xf32>

// CHECK-LABEL: func @siblings_share_their_input
// CHECK:         %[[BYTES:[^,]*]], %{{.*}} = kiln.quantize_rows {{.*}} block 64 : (tensor<2x120xf32>) -> (tensor<2x128xui8>
// CHECK:         kiln.matmul %[[BYTES]], {{.*}} tensor<128x64xi8>) -> tensor<2x64xi32>
// CHECK:         kiln.dequantize
// CHECK:         kiln.matmul %[[BYTES]],
// INT4-LABEL:  func @siblings_share_their_input
// INT4:          kiln.expand_nibbles {{.*}} (tensor<64x72xi8>) -> tensor<64x128xi8>
func.func @siblings_share_their_input(%x: !x) -> (!y, !y) {
  %a = kiln.read @a : !w
  %0 = kiln.matmul %x, %a : (!x, !w) -> !y
  %b = kiln.read @b : !w
  %1 = kiln.matmul %x, %b : (!x, !w) -> !y
  return %0, %1 : !y, !y
}

// CHECK-LABEL: func @other_products
// CHECK:         kiln.matmul {{.*}} (tensor<2x120xbf16>, tensor<120x64xbf16>)
// CHECK:         kiln.matmul {{.*}} (tensor<2x120xf32>, tensor<120x2xf32>)
func.func @other_products(%x: !x, %w: !w) -> (!y, tensor<2x2xf32>) {
  %0 = kiln.matmul %x, %w : (!x, !w) -> !y
  %small = kiln.read @small : tensor<120x2xf32>
  %1 = kiln.matmul %x, %small : (!x, tensor<120x2xf32>) -> tensor<2x2xf32>
  return %0, %1 : !y, tensor<2x2xf32>
}

// The lookup reads the matmul's rotated bytes, and rotates its rows back. A table keeps 8 bits.
// CHECK-LABEL: func @tied
// CHECK:         kiln.quantize_rows {{.*}} (tensor<64x120xf32>)
// CHECK-NOT:     kiln.quantize_rows {{.*}} (tensor<64x120xf32>)
// CHECK:         kiln.gather {{.*}} -> tensor<2x128xi8>
// CHECK:         kiln.matmul {{.*}} (tensor<4x64xf32>, tensor<64x64xf32>)
// INT4-LABEL:  func @tied
// INT4-NOT:      kiln.expand_nibbles
// INT4:          return
func.func @tied(%ids: tensor<2x1xi64>) -> !y {
  %table = kiln.read @table : !t
  %all = kiln.broadcast %ids : (tensor<2x1xi64>) -> tensor<2x120xi64>
  %0 = kiln.gather %table[%all] dims [-1, 1] : (!t, tensor<2x120xi64>) -> !x
  %1 = kiln.permute %table [1, 0] : (!t) -> !w
  %2 = kiln.matmul %0, %1 : (!x, !w) -> !y
  return %2 : !y
}

!signal = tensor<3x2x8xf32>
!filter = tensor<16x2x8xf32>
!result = tensor<3x16x1xf32>

// CHECK-LABEL: func @each_image_has_a_scale
// CHECK:         kiln.quantize_rows {{.*}} block 2 : (tensor<3x16xf32>)
// CHECK:         kiln.conv {{.*}} -> tensor<3x16x1xi32>
func.func @each_image_has_a_scale(%x: !signal) -> !result {
  %filter = kiln.read @filter : !filter
  %0 = kiln.conv %x, %filter strides [1] padding [0] dilations [1] groups 1 : (!signal, !filter) -> !result
  return %0 : !result
}

// The narrower channel is stretched by 2. The sum is there to find NaN.
// CHECK:       kiln.param @kiln.steps names [] = dense<[5.100000e+01, 1.020000e+02]>
// CHECK-LABEL: func @a_range_fixes_the_scales
// CHECK-DAG:     kiln.reduce sum {{.*}} -> tensor<3x1x1xf32>
// CHECK-DAG:     kiln.constant 51 : ui8
// CHECK:         %[[BYTES:.*]] = kiln.quantize %
// CHECK:         kiln.conv %[[BYTES]], {{.*}} groups 1 : {{.*}} -> tensor<3x16x1xi32>
// CHECK:         kiln.map add
func.func @a_range_fixes_the_scales(%x: !signal) -> !result {
  %filter = kiln.read @filter : !filter
  %0 = kiln.conv %x, %filter strides [1] padding [0] dilations [1] groups 1
      {kiln.range = dense<[[-1.0, 0.0], [4.0, 1.0]]> : tensor<2x2xf32>} : (!signal, !filter) -> !result
  return %0 : !result
}
