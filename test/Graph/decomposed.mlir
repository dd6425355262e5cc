// RUN: kiln-opt %s --kiln-simplify | FileCheck %s

!heads = tensor<2x3x4x8xf32>
!keys = tensor<2x3x8x4xf32>
!scores = tensor<2x3x4x4xf32>
!flags = tensor<2x3x4x4xi1>
!rows = tensor<2x3x4x1xi1>

// CHECK-LABEL: @attention_of_core_aten
// CHECK-NEXT: %[[RESULT:.*]] = kiln.attention safe %arg0, %arg1, %arg2 bias %arg3 scale 2.5{{0*}}e-01
// CHECK-NEXT: return %[[RESULT]]
func.func @attention_of_core_aten(%q: !heads, %k: !heads, %v: !heads, %bias: !scores) -> !heads {
  %half = kiln.constant 0.5 : f32 -> !heads
  %other = kiln.constant 0.5 : f32 -> !keys
  %0 = kiln.map mul %q, %half : (!heads, !heads) -> !heads
  %1 = kiln.permute %k [0, 1, 3, 2] : (!heads) -> !keys
  %2 = kiln.map mul %1, %other : (!keys, !keys) -> !keys
  %3 = kiln.reshape %0 : (!heads) -> tensor<6x4x8xf32>
  %4 = kiln.reshape %2 : (!keys) -> tensor<6x8x4xf32>
  %5 = kiln.matmul %3, %4 : (tensor<6x4x8xf32>, tensor<6x8x4xf32>) -> tensor<6x4x4xf32>
  %6 = kiln.reshape %5 : (tensor<6x4x4xf32>) -> !scores
  %7 = kiln.map add %6, %bias : (!scores, !scores) -> !scores
  %8 = kiln.softmax %7 : (!scores) -> !scores
  %lowest = kiln.constant 0xFF800000 : f32 -> !scores
  %zero = kiln.constant 0.0 : f32 -> !scores
  %9 = kiln.map eq %7, %lowest : (!scores, !scores) -> !flags
  %10 = kiln.map not %9 : (!flags) -> !flags
  %11 = kiln.reduce max %10 dims [3] : (!flags) -> !rows
  %12 = kiln.map not %11 : (!rows) -> !rows
  %13 = kiln.broadcast %12 : (!rows) -> !flags
  %14 = kiln.map select %13, %zero, %8 : (!flags, !scores, !scores) -> !scores
  %15 = kiln.reshape %14 : (!scores) -> tensor<6x4x4xf32>
  %16 = kiln.reshape %v : (!heads) -> tensor<6x4x8xf32>
  %17 = kiln.matmul %15, %16 : (tensor<6x4x4xf32>, tensor<6x4x8xf32>) -> tensor<6x4x8xf32>
  %18 = kiln.reshape %17 : (tensor<6x4x8xf32>) -> !heads
  return %18 : !heads
}

// CHECK-LABEL: @rows_of_another_tensor
// CHECK-NOT: safe
// CHECK: kiln.map select
func.func @rows_of_another_tensor(%x: !scores, %y: !scores) -> !scores {
  %0 = kiln.softmax %x : (!scores) -> !scores
  %lowest = kiln.constant 0xFF800000 : f32 -> !scores
  %zero = kiln.constant 0.0 : f32 -> !scores
  %1 = kiln.map eq %y, %lowest : (!scores, !scores) -> !flags
  %2 = kiln.map not %1 : (!flags) -> !flags
  %3 = kiln.reduce max %2 dims [3] : (!flags) -> !rows
  %4 = kiln.map not %3 : (!rows) -> !rows
  %5 = kiln.broadcast %4 : (!rows) -> !flags
  %6 = kiln.map select %5, %zero, %0 : (!flags, !scores, !scores) -> !scores
  return %6 : !scores
}

kiln.param @w names ["w"] = dense<1.0> : tensor<1x8x5xf32>

// CHECK-LABEL: @shared_matrix
// CHECK: kiln.matmul {{.*}} : (tensor<24x8xf32>, tensor<8x5xf32>)
// CHECK: kiln.matmul {{.*}} : (tensor<6x4x8xf32>, tensor<6x8x5xf32>)
func.func @shared_matrix(%x: tensor<6x4x8xf32>, %y: tensor<6x8x5xf32>)
    -> (tensor<6x4x5xf32>, tensor<6x4x5xf32>) {
  %0 = kiln.read @w : tensor<1x8x5xf32>
  %1 = kiln.broadcast %0 : (tensor<1x8x5xf32>) -> tensor<6x8x5xf32>
  %2 = kiln.matmul %x, %1 : (tensor<6x4x8xf32>, tensor<6x8x5xf32>) -> tensor<6x4x5xf32>
  %3 = kiln.matmul %x, %y : (tensor<6x4x8xf32>, tensor<6x8x5xf32>) -> tensor<6x4x5xf32>
  return %2, %3 : tensor<6x4x5xf32>, tensor<6x4x5xf32>
}
