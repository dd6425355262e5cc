// RUN: kiln-opt %s --canonicalize --cse | FileCheck %s

!m = tensor<2x4xf32>
!t = tensor<4x2xf32>
!k = tensor<?xf32, #kiln.shape<"k">>

// CHECK-LABEL: @ops_that_change_nothing
// CHECK-NEXT: return %arg0
func.func @ops_that_change_nothing(%x: !m) -> !m {
  %0 = kiln.cast %x : (!m) -> !m
  %1 = kiln.broadcast %0 : (!m) -> !m
  %2 = kiln.slice %1 dim 0 start <0> step <1> : (!m) -> !m
  %3 = kiln.concat %2 dim 0 : (!m) -> !m
  %4 = kiln.insert %3 into %x starts <0, 0> steps <1, 1> : (!m, !m) -> !m
  %5 = kiln.map max %4, %4 : (!m, !m) -> !m
  return %5 : !m
}

// CHECK-LABEL: @ops_that_cancel
// CHECK-NEXT: return %arg0
func.func @ops_that_cancel(%x: !m) -> !m {
  %0 = kiln.permute %x [1, 0] : (!m) -> !t
  %1 = kiln.permute %0 [1, 0] : (!t) -> !m
  %2 = kiln.reshape %1 : (!m) -> !t
  %3 = kiln.reshape %2 : (!t) -> !m
  %4 = kiln.map neg %3 : (!m) -> !m
  %5 = kiln.map neg %4 : (!m) -> !m
  return %5 : !m
}

// -0.0 + 0.0 is 0.0, so only the subtraction goes.
// CHECK-LABEL: @zeros
// CHECK: %[[SUM:.*]] = kiln.map add
// CHECK-NEXT: return %[[SUM]], %arg0
func.func @zeros(%x: !m) -> (!m, !m) {
  %zero = kiln.constant 0.0 : f32 -> !m
  %0 = kiln.map add %x, %zero : (!m, !m) -> !m
  %1 = kiln.map sub %x, %zero : (!m, !m) -> !m
  return %0, %1 : !m, !m
}

// CHECK-LABEL: @constants
// CHECK-NEXT: %[[SIX:.*]] = kiln.constant 6.0{{.*}} -> tensor<2x4xf32>
// CHECK-NEXT: return %[[SIX]]
func.func @constants() -> !m {
  %0 = kiln.constant 2.0 : f32 -> !m
  %1 = kiln.constant 3.0 : f32 -> !m
  %2 = kiln.map mul %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @equal_and_dead_ops
// CHECK-NEXT: %[[ONE:.*]] = kiln.softmax
// CHECK-NEXT: return %[[ONE]], %[[ONE]]
func.func @equal_and_dead_ops(%x: !m) -> (!m, !m) {
  %0 = kiln.softmax %x : (!m) -> !m
  %1 = kiln.softmax %x : (!m) -> !m
  %dead = kiln.map exp %x : (!m) -> !m
  return %0, %1 : !m, !m
}

// CHECK-LABEL: @settled_conditions
// CHECK-NEXT: return %arg0
func.func @settled_conditions(%x: !m, %y: !m) -> !m {
  kiln.check <1> else "never" <>
  %0 = kiln.if <1> defines [] -> !m { kiln.yield <> %x : !m } else { kiln.yield <> %y : !m }
  return %0 : !m
}

// CHECK-LABEL: @a_constant_stays_below_its_size
// CHECK-NEXT: kiln.bind "k"
// CHECK-NEXT: kiln.constant
func.func @a_constant_stays_below_its_size(%count: tensor<i64>) -> !k {
  kiln.bind "k" = %count : tensor<i64>
  %0 = kiln.constant 1.0 : f32 -> !k
  return %0 : !k
}

// CHECK-LABEL: @unstack
// CHECK-NOT: kiln.concat
// CHECK: kiln.reshape %arg1
// CHECK-NOT: kiln.concat
// CHECK: return
func.func @unstack(%a: tensor<3x4x1xf32>, %b: tensor<3x4x1xf32>) -> tensor<4x3x1xf32> {
  %0 = kiln.concat %a, %b dim 2 : (tensor<3x4x1xf32>, tensor<3x4x1xf32>) -> tensor<3x4x2xf32>
  %1 = kiln.permute %0 [1, 0, 2] : (tensor<3x4x2xf32>) -> tensor<4x3x2xf32>
  %2 = kiln.slice %1 dim 2 start <1> step <1> : (tensor<4x3x2xf32>) -> tensor<4x3x1xf32>
  return %2 : tensor<4x3x1xf32>
}
