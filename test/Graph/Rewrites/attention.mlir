// RUN: kiln-opt %s --kiln-simplify | FileCheck %s

!m = tensor<4x4xf32>
!flags = tensor<4x4xi1>

// CHECK-LABEL: @form_attention
// CHECK: kiln.attention {{.*}} scale 5.0{{0*}}e-01
// CHECK-NEXT: return
func.func @form_attention(%q: !m, %k: !m, %v: !m) -> !m {
  %0 = kiln.matmul %q, %k : (!m, !m) -> !m
  %two = kiln.constant 2.0 : f32 -> !m
  %1 = kiln.map div %0, %two : (!m, !m) -> !m
  %2 = kiln.softmax %1 : (!m) -> !m
  %3 = kiln.matmul %2, %v : (!m, !m) -> !m
  return %3 : !m
}

// CHECK-LABEL: @form_attention_leaves_weights_that_are_returned
// CHECK-NOT: kiln.attention
// CHECK: kiln.softmax
// CHECK-NEXT: kiln.matmul
func.func @form_attention_leaves_weights_that_are_returned(%q: !m, %k: !m, %v: !m) -> (!m, !m) {
  %0 = kiln.matmul %q, %k : (!m, !m) -> !m
  %1 = kiln.softmax %0 : (!m) -> !m
  %2 = kiln.matmul %1, %v : (!m, !m) -> !m
  return %1, %2 : !m, !m
}

// CHECK-LABEL: @form_attention_leaves_a_softmax_on_the_right
// CHECK-NOT: kiln.attention
// CHECK: kiln.softmax
// CHECK-NEXT: kiln.matmul
func.func @form_attention_leaves_a_softmax_on_the_right(%q: !m, %k: !m, %v: !m) -> !m {
  %0 = kiln.matmul %q, %k : (!m, !m) -> !m
  %1 = kiln.softmax %0 : (!m) -> !m
  %2 = kiln.matmul %v, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @form_safe_softmax
// CHECK-NEXT: kiln.softmax safe %arg0
// CHECK-NEXT: return
func.func @form_safe_softmax(%x: !m) -> !m {
  %lowest = kiln.constant 0xFF800000 : f32 -> !m
  %0 = kiln.map eq %x, %lowest : (!m, !m) -> !flags
  %1 = kiln.map not %0 : (!flags) -> !flags
  %2 = kiln.reduce max %1 dims [1] : (!flags) -> tensor<4x1xi1>
  %3 = kiln.map not %2 : (tensor<4x1xi1>) -> tensor<4x1xi1>
  %4 = kiln.broadcast %3 : (tensor<4x1xi1>) -> !flags
  %5 = kiln.softmax %x : (!m) -> !m
  %zero = kiln.constant 0.0 : f32 -> !m
  %6 = kiln.map select %4, %zero, %5 : (!flags, !m, !m) -> !m
  return %6 : !m
}

// CHECK-LABEL: @form_safe_softmax_leaves_hidden_columns
// CHECK-NOT: safe
// CHECK: kiln.map select
func.func @form_safe_softmax_leaves_hidden_columns(%x: !m) -> !m {
  %lowest = kiln.constant 0xFF800000 : f32 -> !m
  %0 = kiln.map eq %x, %lowest : (!m, !m) -> !flags
  %1 = kiln.map not %0 : (!flags) -> !flags
  %2 = kiln.reduce max %1 dims [0] : (!flags) -> tensor<1x4xi1>
  %3 = kiln.map not %2 : (tensor<1x4xi1>) -> tensor<1x4xi1>
  %4 = kiln.broadcast %3 : (tensor<1x4xi1>) -> !flags
  %5 = kiln.softmax %x : (!m) -> !m
  %zero = kiln.constant 0.0 : f32 -> !m
  %6 = kiln.map select %4, %zero, %5 : (!flags, !m, !m) -> !m
  return %6 : !m
}
