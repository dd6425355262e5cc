// RUN: kiln-opt %s --kiln-fuse --kiln-plan-memory | FileCheck %s

!n = tensor<?xf32, #kiln.shape<"n">>
!k = tensor<?xf32, #kiln.shape<"k">>
!v = tensor<8xf32>

// CHECK-LABEL: @buffers_are_reused
// CHECK-NEXT: %[[OUTPUT:.*]] = exec.output_buffer 0
// CHECK-NEXT: %[[A:.*]] = exec.arena_buffer <"4*n">
// CHECK-NEXT: %[[B:.*]] = exec.arena_buffer <"4*n">
// CHECK-NEXT: into(%[[A]])
// CHECK-NEXT: into(%[[B]])
// CHECK-NEXT: into(%[[A]])
// CHECK-NEXT: into(%[[OUTPUT]])
func.func @buffers_are_reused(%x: !n) -> !n {
  %0 = kiln.softmax %x : (!n) -> !n
  %1 = kiln.softmax %0 : (!n) -> !n
  %2 = kiln.softmax %1 : (!n) -> !n
  %3 = kiln.softmax %2 : (!n) -> !n
  return %3 : !n
}

// CHECK-LABEL: @size_from_data
// CHECK: %[[GROWING:.*]] = exec.growing_buffer
// CHECK: into(%[[GROWING]])
func.func @size_from_data(%count: tensor<i64>) -> !k {
  kiln.bind "k" = %count : tensor<i64>
  %0 = kiln.constant 1.0 : f32 -> !k
  %1 = kiln.softmax %0 : (!k) -> !k
  %2 = kiln.softmax %1 : (!k) -> !k
  return %2 : !k
}

// CHECK-LABEL: @a_buffer_holds_the_largest
// CHECK: exec.arena_buffer <"4*n", 32>
func.func @a_buffer_holds_the_largest(%x: !n, %y: !v) -> (!n, !v) {
  %0 = kiln.softmax %x : (!n) -> !n
  %1 = kiln.softmax %0 : (!n) -> !n
  %2 = kiln.softmax %y : (!v) -> !v
  %3 = kiln.softmax %2 : (!v) -> !v
  return %1, %3 : !n, !v
}

// A result that is returned twice, or written to an input, is copied there.
// CHECK-LABEL: @one_output_for_a_result
// CHECK-NEXT: exec.output_buffer 0
// CHECK-NEXT: exec.arena_buffer <32>
// CHECK-NEXT: exec.dispatch
func.func @one_output_for_a_result(%x: !v) -> (!v, !v, !v {kiln.writes = 0}) {
  %0 = kiln.softmax %x : (!v) -> !v
  %1 = kiln.softmax %0 : (!v) -> !v
  return %0, %0, %1 : !v, !v, !v
}

// What a loop reads from outside keeps its buffer, and a tied result needs none.
// CHECK-LABEL: @loop
// CHECK-NEXT: %[[OUTER:.*]] = exec.arena_buffer <32>
// CHECK-NEXT: %[[INNER:.*]] = exec.arena_buffer <32>
// CHECK-NEXT: into(%[[OUTER]])
// CHECK: kiln.while
// CHECK: into(%[[INNER]])
// CHECK-NEXT: tied(0 -> 0) :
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
