// RUN: kiln-opt %s --kiln-infer-types --kiln-dedup-params | FileCheck %s

// CHECK:      kiln.param @embed names ["embed.weight", "head.weight"]
// CHECK-NEXT: kiln.param @a names ["a"]
// CHECK-NEXT: kiln.param @b names ["b"]
// CHECK-NEXT: kiln.param @first names []
// CHECK-NEXT: kiln.param @written names []
// CHECK-NEXT: func @forward
kiln.param @embed names ["embed.weight"] = dense_resource<tied> : tensor<2xf32>
kiln.param @head names ["head.weight"] = dense_resource<tied> : tensor<2xf32>
kiln.param @a names ["a"] = dense<1.0> : tensor<2xf32>
kiln.param @b names ["b"] = dense<1.0> : tensor<2xf32>
kiln.param @first names [] = dense<2.0> : tensor<2xf32>
kiln.param @second names [] = dense<2.0> : tensor<2xf32>
kiln.param @written names [] = dense<2.0> : tensor<2xf32>

!v = !ts.tensor<[2], f32>
// CHECK-NEXT:   %[[TIED:.*]] = ts.read @embed
// CHECK-NEXT:   %[[CONSTANT:.*]] = ts.read @first
// CHECK-NEXT:   ts.read @written
// CHECK:        return %[[TIED]], %[[TIED]], %[[TIED]], %[[CONSTANT]], %[[CONSTANT]]
func.func @forward() -> (!v, !v, !v, !v, !v) {
  %0 = ts.read @embed : !v
  %1 = ts.read @head : !v
  %2 = ts.read @head : !v
  %3 = ts.read @first : !v
  %4 = ts.read @second : !v
  %5 = ts.read @written : !v
  %6 = ts.op "aten::neg_"(%5) : (!v) -> !ts.tensor
  return %0, %1, %2, %3, %4 : !v, !v, !v, !v, !v
}

{-# dialect_resources: {builtin: {tied: "0x040000000000803F00000040"}} #-}
