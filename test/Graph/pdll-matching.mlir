// RUN: rm -rf %t && split-file %s %t && cd %t

// RUN: kiln-opt order.mlir --rewrites order.pdll | FileCheck order.mlir
// RUN: kiln-opt results.mlir --kiln-simplify='rewrites=results.pdll trace' 2>notes | FileCheck results.mlir
// RUN: FileCheck results.mlir --check-prefix=NOTE < notes
// RUN: kiln-opt limits.mlir --kiln-simplify='rewrites=limits.pdll trace' 2>notes | FileCheck limits.mlir
// RUN: FileCheck limits.mlir --check-prefix=NOTE < notes
// RUN: kiln-opt order.mlir --rewrites names.pdll | FileCheck names.pdll

//--- order.pdll
#include "kiln.pdll"

Pattern Swish => replace Mul(x: Value, Sigmoid(x)) with makeTanh(x);
Pattern Difference => replace Sub(x: Value, Exp(x)) with makeCos(x);
Pattern ConstantFirst => replace Max(x: Value, c: Op<kiln.constant>) with makeMax(c, x);

//--- order.mlir
!v = tensor<4xf32>

// CHECK-LABEL: @either_order
// CHECK-NEXT: kiln.map tanh %arg0
// CHECK-NEXT: return
func.func @either_order(%x: !v) -> !v {
  %0 = kiln.map sigmoid %x : (!v) -> !v
  %1 = kiln.map mul %0, %x : (!v, !v) -> !v
  return %1 : !v
}

// CHECK-LABEL: @a_difference_has_one_order
// CHECK: kiln.map sub
func.func @a_difference_has_one_order(%x: !v) -> !v {
  %0 = kiln.map exp %x : (!v) -> !v
  %1 = kiln.map sub %0, %x : (!v, !v) -> !v
  return %1 : !v
}

// CHECK-LABEL: @a_swap_stops
// CHECK: kiln.map max %{{[0-9]+}}, %arg0
func.func @a_swap_stops(%x: !v) -> !v {
  %0 = kiln.constant 0.0 : f32 -> !v
  %1 = kiln.map max %x, %0 : (!v, !v) -> !v
  return %1 : !v
}

//--- names.pdll
#include "kiln.pdll"

// The library has each of these names too.
Constraint Silu(x: Value) -> Op => Mul(x, Sigmoid(x));
Pattern Gelu {
  let Linear: Value;
  replace Silu(Linear) with makeErf(Linear);
}
// CHECK: kiln.map erf

//--- results.pdll
#include "kiln.pdll"

Pattern Polar {
  let sine = Sin(x: Value);
  let scaled = Mul(Cos(x), r: Value);
  rewrite scaled with {
    let both = makeExtern(attr<"\"polar\"">, (x, r), (x, x));
    replace sine with both.0;
    replace scaled with both.1;
  };
}

//--- results.mlir
!v = tensor<4xf32>

// CHECK-LABEL: @an_early_user_waits
// CHECK-NEXT: %[[R:.*]] = kiln.map exp %arg1
// CHECK-NEXT: %[[BOTH:.*]]:2 = kiln.extern "polar"(%arg0, %[[R]])
// CHECK-NEXT: %[[USER:.*]] = kiln.map neg %[[BOTH]]#0
// CHECK-NEXT: return %[[USER]], %[[BOTH]]#1
func.func @an_early_user_waits(%x: !v, %y: !v) -> (!v, !v) {
  %0 = kiln.map sin %x : (!v) -> !v
  %1 = kiln.map neg %0 : (!v) -> !v
  %r = kiln.map exp %y : (!v) -> !v
  %2 = kiln.map cos %x : (!v) -> !v
  %3 = kiln.map mul %r, %2 : (!v, !v) -> !v
  return %1, %3 : !v, !v
}

// CHECK-LABEL: @a_cycle
// CHECK-NOT: kiln.extern
// NOTE: 'Polar' nearly matched this kiln.map, but one of its operands is computed from one of its results
func.func @a_cycle(%x: !v) -> !v {
  %0 = kiln.map sin %x : (!v) -> !v
  %r = kiln.map exp %0 : (!v) -> !v
  %2 = kiln.map cos %x : (!v) -> !v
  %3 = kiln.map mul %2, %r : (!v, !v) -> !v
  return %3 : !v
}

// CHECK-LABEL: @a_branch_cannot_wait
// CHECK-NOT: kiln.extern
// NOTE: but the program needs one of its results before all its operands are there
func.func @a_branch_cannot_wait(%x: !v, %n: tensor<?xf32, #kiln.shape<"n">>) -> (!v, !v) {
  %0 = kiln.map sin %x : (!v) -> !v
  %1 = kiln.if <"lt(n, 4)"> defines [] -> !v {
    kiln.yield <> %0 : !v
  } else {
    kiln.yield <> %x : !v
  }
  %2 = kiln.map cos %x : (!v) -> !v
  %3 = kiln.map mul %2, %x : (!v, !v) -> !v
  return %1, %3 : !v, !v
}

//--- limits.pdll
#include "kiln.pdll"

Pattern Chip {
  let product = Matmul(x: Value, w: Value);
  InModule(product, attr<"\"layers.*.fc\"">);
  IsWeight(w);
  HasRank(x, attr<"2">);
  HasSize(w, attr<"-1">, attr<"8">);
  SizeIsMultipleOf(x, attr<"0">, attr<"2">);
  SizeIsAtMost(x, attr<"1">, attr<"64">);
  HasFixedShape(w);
  replace product with makeExtern(attr<"\"chip\"">, (x, w), product);
}

Pattern Loose => replace op<kiln.normalize>(x: Value) {epsilon = attr<"1.0e-5">} with x;

//--- limits.mlir
!even = tensor<?x8xf32, #kiln.shape<"2*n", 8>>
!any = tensor<?x8xf32, #kiln.shape<"n", 8>>
!w = tensor<8x8xf32>
kiln.param @w names ["w"] = dense<1.0> : !w

// CHECK-LABEL: @constraints
// CHECK: kiln.extern "chip"(%arg0
// CHECK-COUNT-3: kiln.matmul
// NOTE: applied Chip
// NOTE: but InModule(kiln.matmul: f32 [2*n, 8], "layers.*.fc") does not hold
// NOTE: but IsWeight(input: f32 [8, 8]) does not hold
// NOTE: but SizeIsMultipleOf(input: f32 [n, 8], 0, 2) does not hold
// NOTE: but the 'epsilon' of its kiln.normalize is 1e-12, and the pattern's is 1e-05
func.func @constraints(%x: !even, %y: !any, %v: !w) -> (!even, !even, !any) {
  %w = kiln.read @w : !w
  %0 = kiln.matmul %x, %w : (!even, !w) -> !even loc("layers.3.fc.inner")
  %1 = kiln.matmul %0, %w : (!even, !w) -> !even loc("layers.3.fc2")
  %2 = kiln.matmul %x, %v : (!even, !w) -> !even loc("layers.3.fc")
  %3 = kiln.matmul %y, %w : (!any, !w) -> !any loc("layers.3.fc")
  %4 = kiln.normalize %3 epsilon 1.0e-12 : (!any) -> !any
  return %1, %2, %4 : !even, !even, !any
}
