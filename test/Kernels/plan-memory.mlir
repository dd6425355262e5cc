// RUN: kiln-opt %s --kiln-fuse --kiln-plan-memory | FileCheck %s

!n = tensor<?xf32, #kiln.shape<"n">>
!k = tensor<?xf32, #kiln.shape<"k">>
!v = tensor<8xf32>

// CHECK-LABEL: @slots_are_reused
// CHECK-SAME: kiln.arena = #kiln.shape<"4*n", "4*n">
// CHECK-NEXT: {slot = 0 : i64}
// CHECK-NEXT: {slot = 1 : i64}
// CHECK-NEXT: {slot = 0 : i64}
// CHECK-NEXT: {output = 0 : i64}
func.func @slots_are_reused(%x: !n) -> !n {
  %0 = kiln.softmax %x : (!n) -> !n
  %1 = kiln.softmax %0 : (!n) -> !n
  %2 = kiln.softmax %1 : (!n) -> !n
  %3 = kiln.softmax %2 : (!n) -> !n
  return %3 : !n
}

// CHECK-LABEL: @size_from_data
// CHECK: {buffer = 0 : i64}
func.func @size_from_data(%count: tensor<i64>) -> !k {
  kiln.bind "k" = %count : tensor<i64>
  %0 = kiln.constant 1.0 : f32 -> !k
  %1 = kiln.softmax %0 : (!k) -> !k
  %2 = kiln.softmax %1 : (!k) -> !k
  return %2 : !k
}

// What a loop reads from outside keeps its slot, and the loop's insertion copies nothing.
// CHECK-LABEL: @loop
// CHECK-NEXT: {slot = 0 : i64}
// CHECK: kiln.while
// CHECK: {slot = 1 : i64}
// CHECK: {kiln.in_place = 0 : i64}
func.func @loop(%x: !v) -> !v {
  %outer = kiln.softmax %x : (!v) -> !v
  %0 = kiln.while <"lt(i, 8)"> defines ["i"] = <0> (%x) : (!v) -> !v {
  ^bb0(%rows: !v):
    %1 = kiln.softmax %outer : (!v) -> !v
    %2 = kiln.slice %1 dim 0 start <"i"> step <1> : (!v) -> tensor<1xf32>
    %3 = kiln.insert %2 into %rows starts <"i"> steps <1> : (!v, tensor<1xf32>) -> !v
    kiln.yield <"i + 1"> %3 : !v
  }
  return %0 : !v
}
