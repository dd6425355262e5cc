// RUN: kiln-opt %s --kiln-cuda-layout | FileCheck %s
// RUN: kiln-opt %s --kiln-cuda-layout --kiln-hoist-weights --kiln-cuda-host-layout --kiln-fuse \
// RUN:   | FileCheck %s --check-prefix=FUSED

// CHECK: exec.target = #cuda.target<capability = 80
kiln.param @a names ["a"] = dense<1.0> : tensor<8x8xf32>
kiln.param @b names ["b"] = dense<2.0> : tensor<8x16xf32>

// CHECK-LABEL: @image
// CHECK: exec.row_matmul {{.*}} : (tensor<1x25x9x4xf16>, tensor<1x16x36xf16>) -> tensor<1x25x16xf32>
func.func @image(%x: tensor<1x3x5x5xf16>, %w: tensor<16x3x3x3xf16>) -> tensor<1x16x5x5xf32> {
  %0 = kiln.conv %x, %w strides [1, 1] padding [1, 1] dilations [1, 1] groups 1
      : (tensor<1x3x5x5xf16>, tensor<16x3x3x3xf16>) -> tensor<1x16x5x5xf32>
  return %0 : tensor<1x16x5x5xf32>
}

// CHECK-LABEL: @siblings
// CHECK: exec.row_matmul {{.*}} -> tensor<1x6x24xf32>
// CHECK-NEXT: kiln.map tanh
// CHECK-NOT: exec.row_matmul
func.func @siblings(%x: tensor<6x8xf32>) -> (tensor<6x8xf32>, tensor<6x16xf32>) {
  %a = kiln.read @a : tensor<8x8xf32>
  %0 = kiln.matmul %x, %a : (tensor<6x8xf32>, tensor<8x8xf32>) -> tensor<6x8xf32>
  %1 = kiln.map tanh %0 : (tensor<6x8xf32>) -> tensor<6x8xf32>
  %b = kiln.read @b : tensor<8x16xf32>
  %2 = kiln.matmul %x, %b : (tensor<6x8xf32>, tensor<8x16xf32>) -> tensor<6x16xf32>
  %3 = kiln.map tanh %2 : (tensor<6x16xf32>) -> tensor<6x16xf32>
  return %1, %3 : tensor<6x8xf32>, tensor<6x16xf32>
}

// CHECK-LABEL: @unlike_epilogues
// CHECK-COUNT-2: exec.row_matmul
func.func @unlike_epilogues(%x: tensor<6x8xf32>) -> (tensor<6x8xf32>, tensor<6x16xf32>) {
  %a = kiln.read @a : tensor<8x8xf32>
  %0 = kiln.matmul %x, %a : (tensor<6x8xf32>, tensor<8x8xf32>) -> tensor<6x8xf32>
  %1 = kiln.map tanh %0 : (tensor<6x8xf32>) -> tensor<6x8xf32>
  %b = kiln.read @b : tensor<8x16xf32>
  %2 = kiln.matmul %x, %b : (tensor<6x8xf32>, tensor<8x16xf32>) -> tensor<6x16xf32>
  %3 = kiln.map exp %2 : (tensor<6x16xf32>) -> tensor<6x16xf32>
  return %1, %3 : tensor<6x8xf32>, tensor<6x16xf32>
}

// CHECK-LABEL: @heads
// CHECK: kiln.attention
// CHECK-NOT: kiln.attention
// CHECK: kiln.softmax
func.func @heads(%x: tensor<4x64xf32>, %y: tensor<4x999xf32>) -> (tensor<4x64xf32>, tensor<4x999xf32>) {
  %0 = kiln.attention %x, %x, %x scale 0.5 : (tensor<4x64xf32>, tensor<4x64xf32>, tensor<4x64xf32>) -> tensor<4x64xf32>
  %1 = kiln.attention %y, %y, %y scale 0.5 : (tensor<4x999xf32>, tensor<4x999xf32>, tensor<4x999xf32>) -> tensor<4x999xf32>
  return %0, %1 : tensor<4x64xf32>, tensor<4x999xf32>
}

func.func @of_weights() -> tensor<8x16xf32> {
  %a = kiln.read @a : tensor<8x8xf32>
  %b = kiln.read @b : tensor<8x16xf32>
  %0 = kiln.matmul %a, %b : (tensor<8x8xf32>, tensor<8x16xf32>) -> tensor<8x16xf32>
  return %0 : tensor<8x16xf32>
}

// The convolution's kernel pads, and gathers its windows, from a channels-last copy.
// FUSED: exec.kernel @matmul_0(%arg0: tensor<1x5x5x4xf16>
// FUSED: kiln.insert
// FUSED: kiln.window
// FUSED: exec.row_matmul
// The host multiplies the weights.
// FUSED: exec.kernel @matmul_{{.*}} attributes {exec.prepares}
