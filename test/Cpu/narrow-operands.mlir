// RUN: kiln-opt %s --kiln-cpu-layout=cpu=znver4 | FileCheck %s --check-prefixes=CHECK,DOT
// RUN: kiln-opt %s --kiln-cpu-layout=cpu=znver3 | FileCheck %s --check-prefixes=CHECK,PLAIN
// RUN: kiln-opt %s --kiln-cpu-layout=cpu=znver4 --kiln-to-exec | FileCheck %s --check-prefix=EXEC

// DOT: name = "x86-64-v4+avx512vnni+avx512bf16"

// CHECK-LABEL: @signed_bytes_of_odd_depth
// DOT:           kiln.map xor
// DOT:           exec.row_matmul {{.*}} (tensor<1x2x1x8xui8>, tensor<1x3x8xi8>) -> tensor<1x2x3xi32>
// DOT:           kiln.map sub
// PLAIN:         exec.row_matmul {{.*}} (tensor<1x2x1x6xi16>, tensor<1x3x6xi8>) -> tensor<1x2x3xi32>
func.func @signed_bytes_of_odd_depth(%x: tensor<2x5xi8>, %w: tensor<5x3xi8>) -> tensor<2x3xi32> {
  %0 = kiln.matmul %x, %w : (tensor<2x5xi8>, tensor<5x3xi8>) -> tensor<2x3xi32>
  return %0 : tensor<2x3xi32>
}

// CHECK-LABEL: @halves
// DOT:           exec.row_matmul {{.*}} (tensor<1x4x1x4xbf16>, tensor<1x4x4xbf16>)
// PLAIN:         exec.row_matmul {{.*}} (tensor<1x4x1x4xf32>, tensor<1x4x4xbf16>)
func.func @halves(%x: tensor<4x4xbf16>) -> tensor<4x4xf32> {
  %0 = kiln.matmul %x, %x : (tensor<4x4xbf16>, tensor<4x4xbf16>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// CHECK-LABEL: @channels_are_padded_and_not_windows
// DOT:           exec.row_matmul {{.*}} (tensor<1x7x1x12xbf16>, tensor<1x2x12xbf16>)
func.func @channels_are_padded_and_not_windows(%x: tensor<1x3x9xbf16>, %w: tensor<2x3x3xbf16>) -> tensor<1x2x7xf32> {
  %0 = kiln.conv %x, %w strides [1] padding [0] dilations [1] groups 1
      : (tensor<1x3x9xbf16>, tensor<2x3x3xbf16>) -> tensor<1x2x7xf32>
  return %0 : tensor<1x2x7xf32>
}

kiln.param @nibbles names [] = dense<1> : tensor<16x36xi8>

// CHECK-LABEL: @rows_times_nibbles
// DOT:           kiln.quantize_rows {{.*}} -> (tensor<2x64xui8>
// PLAIN:         kiln.quantize_rows {{.*}} -> (tensor<2x64xi16>
// EXEC-LABEL:  exec.program @rows_times_nibbles
// EXEC:          exec.dispatch @quantize_rows_0(%arg0) into(%{{[0-9]+}}, %{{[0-9]+}})
// EXEC:          kiln.read @weight_{{.*}} : tensor<1x1x9x64xi8>
// EXEC:          microkernel = "u8i8_8x16"
// EXEC:          exec.unpack {{.*}} <columns = 16, depth = 4> : (tensor<1x1x9x64xi8>)
// EXEC:          kiln.expand_nibbles
// EXEC:          exec.row_matmul
func.func @rows_times_nibbles(%x: tensor<2x64xf32>) -> (tensor<2x16xi32>, tensor<2x1xf32>) {
  %0, %1 = kiln.quantize_rows %x block 64 : (tensor<2x64xf32>) -> (tensor<2x64xui8>, tensor<2x1xf32>)
  %2 = kiln.read @nibbles : tensor<16x36xi8>
  %3 = kiln.expand_nibbles %2 : (tensor<16x36xi8>) -> tensor<16x64xi8>
  %4 = kiln.permute %3 [1, 0] : (tensor<16x64xi8>) -> tensor<64x16xi8>
  %5 = kiln.matmul %0, %4 : (tensor<2x64xui8>, tensor<64x16xi8>) -> tensor<2x16xi32>
  return %5, %1 : tensor<2x16xi32>, tensor<2x1xf32>
}
