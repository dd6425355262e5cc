// RUN: kiln-opt %s --kiln-cpu-layout=cpu=x86-64-v3 --kiln-hoist-weights --kiln-fuse \
// RUN:   --kiln-schedule --kiln-pack | FileCheck %s

!x = tensor<4x8xf32>
!w = tensor<32x8xf32>
!t = tensor<8x32xf32>
!y = tensor<4x32xf32>
!ids = tensor<4x8xi64>
kiln.param @table names ["table"] = dense<1.0> : !w

// CHECK-LABEL: @a_tied_table_is_stored_once
// CHECK-NEXT: %[[PANELS:.*]] = kiln.read @[[WEIGHT:weight_[0-9]+]] : tensor<1x2x8x16xf32>
// CHECK-NEXT: exec.dispatch @gather_{{.*}}(%arg0, %[[PANELS]])
// CHECK-NEXT: exec.dispatch @matmul_{{.*}}, %[[PANELS]])
func.func @a_tied_table_is_stored_once(%ids: !ids) -> !y {
  %table = kiln.read @table : !w
  %0 = kiln.gather %table[%ids] dims [-1, 1] : (!w, !ids) -> !x
  %1 = kiln.permute %table [1, 0] : (!w) -> !t
  %2 = kiln.matmul %0, %1 : (!x, !t) -> !y
  return %2 : !y
}

// CHECK-LABEL: @the_maker_of_an_operand_packs_it
// CHECK-NEXT: exec.dispatch @pack_{{.*}}(%arg1) {{.*}} -> tensor<1x2x8x16xf32>
// CHECK-NEXT: exec.dispatch @matmul
func.func @the_maker_of_an_operand_packs_it(%x: !x, %w: !t) -> !y {
  %0 = kiln.map exp %w : (!t) -> !t
  %1 = kiln.matmul %x, %0 : (!x, !t) -> !y
  return %1 : !y
}

// CHECK-LABEL: @an_operand_is_packed_once
// CHECK-NEXT: exec.dispatch @softmax
// CHECK: exec.dispatch @pack
// CHECK-NOT: exec.dispatch @pack
// CHECK: exec.return
func.func @an_operand_is_packed_once(%a: !x, %b: !x, %w: !w) -> (!y, !y) {
  %0 = kiln.softmax %w : (!w) -> !w
  %1 = kiln.permute %0 [1, 0] : (!w) -> !t
  %2 = kiln.matmul %a, %1 : (!x, !t) -> !y
  %3 = kiln.matmul %b, %1 : (!x, !t) -> !y
  return %2, %3 : !y, !y
}

// CHECK: exec.weight @[[WEIGHT]] = {{.*}} [@table]
// CHECK-NOT: exec.weight
