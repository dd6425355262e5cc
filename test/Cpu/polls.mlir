// RUN: kiln-opt %s --kiln-add-polls --split-input-file | FileCheck %s

// Only the loop that makes the nest long looks at the alarm.
// CHECK-LABEL: func private @kernel
// CHECK: %[[ALARM:.*]] = llvm.mlir.addressof @kiln_alarm
// CHECK-NEXT: %[[RAISED:.*]] = llvm.load volatile %[[ALARM]]
// CHECK: %[[IS_RAISED:.*]] = llvm.icmp "ne" %[[RAISED]]
// CHECK-NEXT: llvm.cond_br %[[IS_RAISED]] weights([1, {{[0-9]+}}]), ^[[ASK:.*]], ^[[ON:.*]]
// CHECK-NOT: volatile
// CHECK: return
// CHECK-NEXT: ^[[EXIT:[a-z0-9]+]]:
// CHECK-NEXT: llvm.mlir.constant
// CHECK-NEXT: return
// CHECK-NEXT: ^[[ASK]]:
// CHECK: llvm.call
// CHECK: llvm.cond_br {{.*}}, ^[[EXIT]], ^[[ON]]
// CHECK: llvm.mlir.global external protected @kiln_alarm
func.func private @kernel(%count: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %thousand = arith.constant 1000 : i64
  scf.for %i = %zero to %thousand step %one : i64 {
    scf.for %j = %zero to %count step %one : i64 {
    } {kiln.most_iterations = 100}
  }
  return
}

// -----

// A program leaves with a status.
// CHECK-LABEL: func @program
// CHECK: llvm.load volatile
// CHECK: %[[FAILED:.*]] = llvm.mlir.constant(1 : i64)
// CHECK-NEXT: return %[[FAILED]]
func.func @program(%goes_on: i1, %status: i64) -> i64 {
  llvm.br ^header
^header:
  llvm.cond_br %goes_on, ^body, ^exit
^body:
  llvm.br ^header
^exit:
  return %status : i64
}

// -----

// CHECK-LABEL: func private @tile
// CHECK-NOT: kiln_alarm
func.func private @tile(%count: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  scf.for %i = %zero to %count step %one : i64 {
  }
  return
}

func.func private @short(%count: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  scf.for %i = %zero to %count step %one : i64 {
    func.call @tile(%count) : (i64) -> ()
  } {kiln.most_iterations = 48}
  return
}
