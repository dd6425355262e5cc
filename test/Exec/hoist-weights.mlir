// RUN: kiln-opt %s --kiln-hoist-weights | FileCheck %s

!w = tensor<4x2xf32>
!t = tensor<2x4xf32>
!ids = tensor<3x2xi64>
kiln.param @table names ["table"] = dense<1.0> : !w

// The gather reads the transposed copy, so the table is stored once.
// CHECK-LABEL: @tied
// CHECK-NOT: kiln.read @table
// CHECK: kiln.read @[[WEIGHT:weight_[0-9]+]]
// CHECK-NOT: kiln.read @table
// CHECK: kiln.gather
func.func @tied(%ids: !ids) -> (!t, tensor<3x2xf32>) {
  %table = kiln.read @table : !w
  %0 = kiln.permute %table [1, 0] : (!w) -> !t
  %1 = kiln.gather %table[%ids] dims [-1, 1] : (!w, !ids) -> tensor<3x2xf32>
  return %0, %1 : !t, tensor<3x2xf32>
}

// CHECK-LABEL: @broadcast_stays
// CHECK-NOT: kiln.map
// CHECK: kiln.broadcast
func.func @broadcast_stays() -> tensor<9x8xf32> {
  %table = kiln.read @table : !w
  %0 = kiln.map exp %table : (!w) -> !w
  %1 = kiln.reshape %0 : (!w) -> tensor<1x8xf32>
  %2 = kiln.broadcast %1 : (tensor<1x8xf32>) -> tensor<9x8xf32>
  return %2 : tensor<9x8xf32>
}

// CHECK: func.func private @[[PREPARE:prepare_[0-9]+]]({{.*}} attributes {exec.prepares}
// CHECK-NEXT: kiln.permute
// CHECK: exec.weight @[[WEIGHT]] = @[[PREPARE]] [@table] : tensor<2x4xf32>
