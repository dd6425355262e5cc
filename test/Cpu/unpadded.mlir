// RUN: kiln-opt %s --kiln-cpu-layout --kiln-fuse | FileCheck %s

// An image that is not yet channels-last is copied, and its windows are not.
// CHECK-LABEL: @unpadded
// CHECK: exec.dispatch @permute{{.*}}(%arg0) {{.*}} -> tensor<1x9x9x3xf32>
!x = tensor<1x3x9x9xf32>
!y = tensor<1x8x5x5xf32>
func.func @unpadded(%x: !x, %w: tensor<8x3x5x5xf32>) -> !y {
  %0 = kiln.conv %x, %w strides [1, 1] padding [0, 0] dilations [1, 1] groups 1
      : (!x, tensor<8x3x5x5xf32>) -> !y
  return %0 : !y
}
