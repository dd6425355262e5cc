// Plain floats: nothing is quantized, promoted, written or differentiated.
// RUN: kiln-opt %s -o %t.read
// RUN: kiln-opt %s --kiln-follow-quantized | diff - %t.read
// RUN: kiln-opt %s --kiln-infer-types -o %t
// RUN: FileCheck %s < %t
// RUN: kiln-opt %t --kiln-infer-types | diff - %t
// RUN: kiln-opt %t --kiln-promote-scalars | diff - %t
// RUN: kiln-opt %t --kiln-functionalize | diff - %t
// RUN: kiln-opt %t --kiln-differentiate | diff - %t
// RUN: kiln-opt %t --kiln-ts-to-core | FileCheck %s --check-prefix=CORE

// Inference does not fold a parameter, which can be given another value, and keeps a view a view.
// CHECK:      ts.read @w
// CHECK-NEXT: ts.op "aten::neg"
// CHECK-NEXT: ts.op "aten::t"
// CHECK-NEXT: ts.op "aten::mul.Tensor"

// Expansion simplifies nothing, and adds no cast, broadcast or check to operands that agree.
// CORE:      kiln.read @w
// CORE-NEXT: kiln.map neg
// CORE-NEXT: kiln.permute
// CORE-NEXT: kiln.map mul
// CORE-NEXT: return
!m = !ts.tensor<[2, 2], f32>
!t = !ts.tensor
kiln.param @w names ["w"] = dense<1.0> : tensor<2x2xf32>
func.func @forward(%x: !m) -> !t {
  %w = ts.read @w : !m
  %0 = ts.op "aten::neg"(%w) : (!m) -> !t
  %1 = ts.op "aten::t"(%x) : (!m) -> !t
  %2 = ts.op "aten::mul.Tensor"(%0, %1) : (!t, !t) -> !t
  return %2 : !t
}
