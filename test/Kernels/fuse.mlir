// RUN: kiln-opt %s --kiln-fuse | FileCheck %s

!m = tensor<2x4xf32>
!row = tensor<1x4xf32>
!i = tensor<2x4xi64>

// Work before and after an anchor joins it, and equal kernels are one function.
// CHECK-LABEL: @layers
// CHECK-NEXT: kiln.launch @[[SOFTMAX:softmax_[0-9]+]](%arg0)
// CHECK-NEXT: kiln.launch @[[SOFTMAX]](%0)
// CHECK-NEXT: return
func.func @layers(%x: !m) -> !m {
  %0 = kiln.softmax %x : (!m) -> !m
  %1 = kiln.softmax %0 : (!m) -> !m
  return %1 : !m
}

// CHECK-LABEL: @around
// CHECK-NEXT: kiln.launch @normalize_0(%arg0)
// CHECK-NEXT: return
func.func @around(%x: !m) -> !m {
  %0 = kiln.map neg %x : (!m) -> !m
  %1 = kiln.normalize %0 epsilon 0.5 : (!m) -> !m
  %2 = kiln.map add %1, %x : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @not_computed_twice
// CHECK-NEXT: kiln.launch @exp_0(%arg1)
// CHECK-NEXT: kiln.launch @add_0(
func.func @not_computed_twice(%x: !m, %row: !row) -> !m {
  %0 = kiln.map exp %row : (!row) -> !row
  %1 = kiln.broadcast %0 : (!row) -> !m
  %2 = kiln.map add %1, %x : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @faults
// CHECK-NEXT: kiln.launch {{.*}} {faults = ["integer division by zero{{.*}}", "index {0} is out of range
func.func @faults(%x: !m, %i: !i) -> !m {
  %0 = kiln.map div %i, %i : (!i, !i) -> !i
  %1 = kiln.gather %x[%0] dims [-1, 1] : (!m, !i) -> !m
  return %1 : !m
}
