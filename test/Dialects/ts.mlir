// RUN: kiln-opt %s -o %t
// RUN: FileCheck %s < %t
// RUN: kiln-opt %t --mlir-print-op-generic | kiln-opt | diff - %t
// RUN: kiln-opt %t --emit-bytecode | kiln-opt | diff - %t

!v = !ts.tensor<[3], f32>
kiln.param @w names ["w"] = dense<1.0> : tensor<3xf32>
kiln.state @kept = @w

// CHECK: ts.state @calls {
ts.state @calls {
  %0 = ts.constant int 0
  ts.yield %0 : !ts.int
}

// CHECK-LABEL: func @imported(%arg0: !ts.tensor<["batch", 3], bf16>)
func.func @imported(%x: !ts.tensor<["batch", 3], bf16>) {
  // CHECK: ts.constant float 5.000000e-01
  // CHECK: ts.constant float 0x7FF0000000000000
  // CHECK: ts.constant int -9223372036854775808
  // CHECK: ts.constant str "a\22b"
  %half = ts.constant float 0.5
  %infinity = ts.constant float 0x7FF0000000000000
  %least = ts.constant int -9223372036854775808
  %key = ts.constant str "a\"b"
  %true = ts.constant bool true
  %none = ts.constant none
  %unset = ts.uninitialized : !ts.tensor
  %w = ts.read @w : !v
  // CHECK: ts.tuple (%{{.*}}, %{{.*}}) fields ["scale", "weight"]
  %pair = ts.tuple (%half, %w) fields ["scale", "weight"] : !ts.float, !v
  %items:2 = ts.unpack %pair : (!ts.tuple) -> (!ts.float, !ts.tensor)
  %list = ts.list []
  %dict = ts.dict (%key, %list) : !ts.str, !ts.list
  %box = ts.object "Box"
  ts.set_attr %box["table"] = %dict : !ts.any, !ts.dict
  %table = ts.get_attr %box["table"] : (!ts.any) -> !ts.dict
  %calls = ts.get_state @calls : !ts.int
  // CHECK: ts.loop %{{.*}} while %{{.*}} (%{{.*}}) : (!ts.int, !ts.bool, !ts.int) -> !ts.int
  %last = ts.loop %calls while %true (%least) : (!ts.int, !ts.bool, !ts.int) -> !ts.int {
  ^bb0(%i: !ts.int, %previous: !ts.int):
    %next = ts.if %true : !ts.bool -> !ts.int {
      ts.yield %i : !ts.int
    } else {
      ts.yield %previous : !ts.int
    }
    ts.yield %true, %next : !ts.bool, !ts.int
  }
  ts.set_state @calls = %last : !ts.int
  return
}

// CHECK-LABEL: func @inferred
func.func @inferred(%x: !v) {
  %kept = ts.load @kept : !ts.tensor<["n"], f32>
  // CHECK: ts.constant bool "lt(n, 4)"
  %few = ts.constant bool "lt(n, 4)"
  // CHECK: binds ["m"] decisions [true]
  %0 = ts.op "custom::op"(%x) binds ["m"] decisions [true] : (!v) -> !ts.tensor<["2*m"], i64>
  %1 = ts.write_back %x to "aten::t"(%x)[0] : (!v, !v) -> !v
  %2 = ts.while <"lt(i, n)"> defines ["i"] = <0> (%1) : (!v) -> !v {
  ^bb0(%y: !v):
    // CHECK: ts.branch <"eq(i, 1)"> defines ["k"]
    ts.branch <"eq(i, 1)"> defines ["k"] {
      ts.yield sizes <2>
    } else {
      ts.yield sizes <"i">
    }
    ts.yield sizes <"i + k + 1"> %y : !v
  }
  ts.store @kept = %2 : !v
  return
}
