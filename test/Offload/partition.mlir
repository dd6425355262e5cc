// RUN: env CHIP_TAKES=add,mul,tanh,broadcast,constant,matmul SPARE_TAKES=sin,tanh \
// RUN:   kiln-opt %s --plugin %build/lib/libKilnChipPlugin.so --split-input-file --kiln-partition \
// RUN:   | FileCheck %s

// Without an accelerator, nothing changes.
// RUN: kiln-opt %s --split-input-file -o %t
// RUN: kiln-opt %s --split-input-file --kiln-partition --kiln-offload | diff - %t

!v = tensor<4xf32>

// One region would make a cycle through `exp`. An op that need not wait joins the first.
// CHECK-LABEL: func.func @cycle
// CHECK-NEXT: %[[FIRST:.*]]:2 = call @chip_run_0(%arg0)
// CHECK-NEXT: %[[EXP:.*]] = kiln.map exp %[[FIRST]]#0
// CHECK-NEXT: %[[SECOND:.*]] = call @chip_run_1(%[[FIRST]]#0, %[[EXP]], %[[FIRST]]#1)
// CHECK-NEXT: return %[[SECOND]]
// CHECK: func.func private @chip_run_0{{.*}} attributes {kiln.accelerator = "chip_run"}
// CHECK-NEXT: kiln.map tanh
// CHECK-NEXT: kiln.map mul
// CHECK-NEXT: return
func.func @cycle(%x: !v) -> !v {
  %0 = kiln.map tanh %x : (!v) -> !v
  %1 = kiln.map exp %0 : (!v) -> !v
  %2 = kiln.map add %0, %1 : (!v, !v) -> !v
  %3 = kiln.map mul %x, %x : (!v, !v) -> !v
  %4 = kiln.map add %2, %3 : (!v, !v) -> !v
  return %4 : !v
}

// -----

!v = tensor<4xf32>
!m = tensor<?x4xf32, #kiln.shape<"n", 4>>
kiln.param @w names ["w"] = dense<1.0> : tensor<1x4xf32>

// Work on weights stays outside. Broadcasts and constants are copied into each region.
// CHECK-LABEL: func.func @weights
// CHECK-NEXT: kiln.read
// CHECK-NEXT: %[[W:.*]] = kiln.map tanh
// CHECK-NEXT: call @chip_run_0(%arg0, %[[W]])
// CHECK-NEXT: kiln.map exp
// CHECK-NEXT: call @chip_run_1(%{{.*}}, %[[W]])
// CHECK-NEXT: return
// CHECK: @chip_run_0(%arg0: {{.*}}>>, %arg1: tensor<1x4xf32> {kiln.weight})
// CHECK-NEXT: kiln.broadcast %arg1
// CHECK: @chip_run_1
// CHECK-NEXT: kiln.broadcast %arg1
// CHECK-NEXT: kiln.map mul
// CHECK-NEXT: kiln.constant
func.func @weights(%x: !m) -> !m {
  %w = kiln.read @w : tensor<1x4xf32>
  %t = kiln.map tanh %w : (tensor<1x4xf32>) -> tensor<1x4xf32>
  %b = kiln.broadcast %t : (tensor<1x4xf32>) -> !m
  %c = kiln.constant 2.0 : f32 -> !m
  %0 = kiln.map add %x, %b : (!m, !m) -> !m
  %1 = kiln.map exp %0 : (!m) -> !m
  %2 = kiln.map mul %1, %b : (!m, !m) -> !m
  %3 = kiln.map mul %2, %c : (!m, !m) -> !m
  return %3 : !m
}

// -----

!r = tensor<1x4xf32>
!m = tensor<3x4xf32>

// A broadcast does not split a region, and is never a result: the host repeats it.
// CHECK-LABEL: func.func @shared_broadcast
// CHECK-NEXT: %[[CALL:.*]]:2 = call @chip_run_0(%arg0, %arg1) : ({{.*}}) -> (tensor<1x4xf32>, tensor<3x4xf32>)
// CHECK-NEXT: %[[B:.*]] = kiln.broadcast %[[CALL]]#0
// CHECK-NEXT: kiln.map sub %[[CALL]]#1, %[[B]]
func.func @shared_broadcast(%x: !r, %y: !m) -> !m {
  %0 = kiln.map tanh %x : (!r) -> !r
  %1 = kiln.broadcast %0 : (!r) -> !m
  %2 = kiln.map add %1, %y : (!m, !m) -> !m
  %3 = kiln.map sub %2, %1 : (!m, !m) -> !m
  return %3 : !m
}

// -----

!v = tensor<?xf32, #kiln.shape<"n">>
!part = tensor<?xf32, #kiln.shape<"m">>

// A region waits for the checks before its ops. One that makes a size ends before it is bound.
// CHECK-LABEL: func.func @sizes
// CHECK-NEXT: kiln.check
// CHECK-NEXT: %[[CALL:.*]]:2 = call @chip_run_0(%arg0, %arg1)
// CHECK-NEXT: kiln.bind "m" = %[[CALL]]#1
// CHECK-NEXT: call @chip_run_1()
func.func @sizes(%x: !v, %count: tensor<i64>) -> (!v, !part) {
  %0 = kiln.map tanh %x : (!v) -> !v
  kiln.check <"lt(n, 9)"> else "too long" <>
  %1 = kiln.map add %count, %count : (tensor<i64>, tensor<i64>) -> tensor<i64>
  kiln.bind "m" = %1 : tensor<i64>
  %2 = kiln.constant 1.0 : f32 -> !part
  %3 = kiln.map tanh %2 : (!part) -> !part
  return %0, %3 : !v, !part
}

// -----

!v = tensor<4xf32>

// A loop's body has regions of its own.
// CHECK-LABEL: func.func @loop
// CHECK-NEXT: %[[OUTER:.*]] = call @chip_run_1(%arg0)
// CHECK-NEXT: kiln.while
// CHECK: call @chip_run_0(%{{.*}}, %[[OUTER]])
// CHECK: call @chip_run_2
func.func @loop(%x: !v) -> !v {
  %0 = kiln.map tanh %x : (!v) -> !v
  %1 = kiln.while <"lt(i, 3)"> defines ["i"] = <0> (%x) : (!v) -> !v {
  ^bb0(%y: !v):
    %2 = kiln.map mul %y, %0 : (!v, !v) -> !v
    kiln.yield <"i + 1"> %2 : !v
  }
  %3 = kiln.map add %0, %1 : (!v, !v) -> !v
  return %3 : !v
}

// -----

!v = tensor<4xf32>

// The accelerator that was added first chooses first.
// CHECK-LABEL: func.func @two_accelerators
// CHECK-NEXT: call @chip_run_0
// CHECK-NEXT: call @spare_run_0
// CHECK-NEXT: call @chip_run_1
func.func @two_accelerators(%x: !v) -> !v {
  %0 = kiln.map tanh %x : (!v) -> !v
  %1 = kiln.map sin %0 : (!v) -> !v
  %2 = kiln.map add %0, %1 : (!v, !v) -> !v
  return %2 : !v
}
