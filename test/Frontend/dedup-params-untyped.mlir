// RUN: kiln-opt %s --kiln-dedup-params | FileCheck %s

// Before inference, tied weights merge in every method and branch. Equal constants wait, since it
// is not yet known which are written.
// CHECK:      kiln.param @embed names ["embed", "head"]
// CHECK-NEXT: kiln.param @first
// CHECK-NEXT: kiln.param @second
// CHECK-NEXT: func @encode
kiln.param @embed names ["embed"] = dense_resource<tied> : tensor<2xf32>
kiln.param @head names ["head"] = dense_resource<tied> : tensor<2xf32>
kiln.param @first names [] = dense<2.0> : tensor<2xf32>
kiln.param @second names [] = dense<2.0> : tensor<2xf32>

!v = !ts.tensor<[2], f32>
// CHECK-NEXT: ts.read @embed
func.func @encode() -> !v {
  %0 = ts.read @head : !v
  return %0 : !v
}

// CHECK-LABEL: func @decode
// CHECK-NEXT:    %[[TIED:.*]] = ts.read @embed
// CHECK-NEXT:    ts.if
// CHECK-NEXT:      ts.yield %[[TIED]]
// CHECK-NEXT:    else
// CHECK-NEXT:      ts.yield %[[TIED]]
func.func @decode(%flag: !ts.bool) -> !v {
  %0 = ts.if %flag : !ts.bool -> !v {
    %1 = ts.read @embed : !v
    ts.yield %1 : !v
  } else {
    %1 = ts.read @head : !v
    ts.yield %1 : !v
  }
  return %0 : !v
}

{-# dialect_resources: {builtin: {tied: "0x040000000000803F00000040"}} #-}
