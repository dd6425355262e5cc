// RUN: kiln-opt %s --kiln-to-linalg --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s
// RUN: kiln-opt %s --kiln-to-linalg=expand-softmax | FileCheck %s --check-prefix=EXPANDED
// RUN: kiln-compile %s --emit=linalg -o %t.MLIRBC && head -c 2 %t.MLIRBC | grep ML
// RUN: mlir-opt %t.MLIRBC --mlir-print-debuginfo | grep '"model.py":3:1'

!images = tensor<1x4x6x6xf32>
kiln.param @stem.weight names ["stem.weight"] = dense<1.0> : tensor<4x4x3x3xf32>

// CHECK-LABEL: @dense
// CHECK: arith.constant {{.*}} tensor<4x4x3x3xf32> loc("stem.weight"
// CHECK: tensor.pad %arg0 low[0, 0, 1, 1] high[0, 0, 0, 0]
// CHECK: linalg.conv_2d_nchw_fchw {{.*}}strides = dense<2>{{.*}} loc("stem"("model.py":3:1))
func.func @dense(%x: !images) -> tensor<1x4x3x3xf32> {
  %w = kiln.read @stem.weight : tensor<4x4x3x3xf32>
  %0 = kiln.conv %x, %w strides [2, 2] padding [1, 1] dilations [1, 1] groups 1
      : (!images, tensor<4x4x3x3xf32>) -> tensor<1x4x3x3xf32> loc("stem"("model.py":3:1))
  return %0 : tensor<1x4x3x3xf32>
}

// CHECK-LABEL: @groups
// CHECK-NOT: tensor.pad
// CHECK: linalg.depthwise_conv_2d_nchw_chw
// CHECK: linalg.conv_2d_ngchw_gfchw
func.func @groups(%x: !images, %each: tensor<4x1x1x1xf32>, %pairs: tensor<4x2x1x1xf32>) -> !images {
  %0 = kiln.conv %x, %each strides [1, 1] padding [0, 0] dilations [1, 1] groups 4
      : (!images, tensor<4x1x1x1xf32>) -> !images
  %1 = kiln.conv %0, %pairs strides [1, 1] padding [0, 0] dilations [1, 1] groups 2
      : (!images, tensor<4x2x1x1xf32>) -> !images
  return %1 : !images
}

// CHECK-LABEL: @pool
// CHECK-NOT: linalg.generic
// CHECK: tensor.pad %arg0 low[0, 0, 1] high[0, 0, 2]
// CHECK-NOT: linalg.generic
// CHECK: linalg.pooling_ncw_max {dilations = dense<1> {{.*}} strides = dense<2>
func.func @pool(%x: tensor<1x4x6xf32>) -> tensor<1x4x4x1xf32> {
  %fill = kiln.constant -1.0 : f32 -> tensor<1x4x9xf32>
  %0 = kiln.insert %x into %fill starts <0, 0, 1> steps <1, 1, 1>
      : (tensor<1x4x9xf32>, tensor<1x4x6xf32>) -> tensor<1x4x9xf32>
  %1 = kiln.window %0 dim 2 stride 2 dilation 1 : (tensor<1x4x9xf32>) -> tensor<1x4x4x3xf32>
  %2 = kiln.reduce max %1 dims [3] : (tensor<1x4x4x3xf32>) -> tensor<1x4x4x1xf32>
  return %2 : tensor<1x4x4x1xf32>
}

// linalg's pooling would take these bytes to be signed, and a spread-out insertion is no padding.
// CHECK-LABEL: @left_alone
// CHECK-NOT: {{tensor.pad|linalg.pooling}}
// CHECK: arith.extui
func.func @left_alone(%x: tensor<4xui8>) -> tensor<4x1xui8> {
  %fill = kiln.constant 0 : ui8 -> tensor<9xui8>
  %0 = kiln.insert %x into %fill starts <1> steps <2> : (tensor<9xui8>, tensor<4xui8>) -> tensor<9xui8>
  %1 = kiln.window %0 dim 0 stride 2 dilation 1 : (tensor<9xui8>) -> tensor<4x3xui8>
  %2 = kiln.reduce max %1 dims [1] : (tensor<4x3xui8>) -> tensor<4x1xui8>
  return %2 : tensor<4x1xui8>
}

// CHECK-LABEL: @safe_softmax
// CHECK: arith.extf
// CHECK: linalg.softmax dimension(1) ins(%{{.*}} : tensor<2x3xf32>)
// CHECK: arith.select
// EXPANDED-LABEL: @safe_softmax
// EXPANDED-NOT: linalg.softmax
// EXPANDED: math.exp
func.func @safe_softmax(%x: tensor<2x3xf16>) -> tensor<2x3xf16> {
  %0 = kiln.softmax safe %x : (tensor<2x3xf16>) -> tensor<2x3xf16>
  return %0 : tensor<2x3xf16>
}

// The check comes first, on its own.
// CHECK-LABEL: @gather
// CHECK: iterator_types = ["reduction"]
// CHECK: linalg.yield
// CHECK: cf.assert %{{.*}}, "an index is out of range"
// CHECK: iterator_types = ["parallel"]
// CHECK-NOT: cf.assert
// CHECK: arith.minui
func.func @gather(%x: tensor<9xf32>, %at: tensor<2xi64>) -> tensor<2xf32> {
  %0 = kiln.gather %x[%at] dims [-1] : (tensor<9xf32>, tensor<2xi64>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// No op has a loop over pairs of keys.
// CHECK-LABEL: @sort
// CHECK-NOT: "reduction"
// CHECK: scf.while
// CHECK: outs(%{{.*}} : tensor<16xi64>)
// CHECK: outs(%{{.*}} : tensor<1000xi64>)
// CHECK-NOT: "reduction"
func.func @sort(%x: tensor<1000xf32>) -> tensor<1000xi64> {
  %0 = kiln.argsort %x : (tensor<1000xf32>) -> tensor<1000xi64>
  return %0 : tensor<1000xi64>
}

// CHECK-LABEL: @scans
// CHECK: scf.while
// CHECK: arith.addf {{.*}} : f64
// CHECK: scf.for
// CHECK: arith.mulf {{.*}} : f64
func.func @scans(%x: tensor<9xf32>) -> tensor<9xf32> {
  %0 = kiln.scan sum %x dim 0 : (tensor<9xf32>) -> tensor<9xf32>
  %1 = kiln.scan product %0 dim 0 : (tensor<9xf32>) -> tensor<9xf32>
  return %1 : tensor<9xf32>
}
