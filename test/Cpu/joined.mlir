// RUN: kiln-opt %s --kiln-cpu-layout=cpu=x86-64-v3 --kiln-hoist-weights --kiln-fuse \
// RUN:   --kiln-plan-memory -o %t
// RUN: FileCheck %s < %t
// RUN: sed 's/\(dispatch @matmul_[0-9]*(.*)\) :/\1 {joined} :/' %t \
// RUN:   | not kiln-opt --kiln-cpu-codegen 2>&1 | FileCheck %s --check-prefix=REFUSED
// REFUSED: 'exec.dispatch' op cannot be joined to a next one on this target

!rows = tensor<20000x16xf32>
!w = tensor<16x16xf32>
kiln.param @w names ["w"] = dense<1.0> : !w

// CHECK-LABEL: @rows_stay_in_cache
// CHECK: exec.dispatch @softmax_0({{.*}} {joined}
// CHECK: exec.dispatch @matmul
func.func @rows_stay_in_cache(%x: !rows) -> !rows {
  %w = kiln.read @w : !w
  %0 = kiln.softmax %x : (!rows) -> !rows
  %1 = kiln.matmul %0, %w : (!rows, !w) -> !rows
  return %1 : !rows
}

// CHECK-LABEL: @rows_that_are_needed_again
// CHECK-NOT: joined
func.func @rows_that_are_needed_again(%x: !rows) -> (!rows, !rows) {
  %w = kiln.read @w : !w
  %0 = kiln.softmax %x : (!rows) -> !rows
  %1 = kiln.matmul %0, %w : (!rows, !w) -> !rows
  return %0, %1 : !rows, !rows
}
