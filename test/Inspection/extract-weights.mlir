// RUN: kiln-opt %s --kiln-extract-weights=values=3,2 | FileCheck %s
// RUN: not kiln-opt %s --kiln-extract-weights=values=4 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: not kiln-opt %s --kiln-extract-weights=values=9 2>&1 | FileCheck %s --check-prefix=BAD
// BAD: error: value {{4|9}} is not one that needs no input

// CHECK:      kiln.param @w
// CHECK-NEXT: func @fold() -> (tensor<2xf32>, tensor<2xf32>)
// CHECK-NEXT:   kiln.read @w
// CHECK-NEXT:   %[[EXP:.*]] = kiln.map exp
// CHECK-NEXT:   %[[HALF:.*]] = kiln.cast %[[EXP]]
// CHECK-NEXT:   %[[WIDE:.*]] = kiln.cast %[[HALF]]
// CHECK-NEXT:   return %[[WIDE]], %[[EXP]]
// CHECK-NOT:  func
!w = tensor<2xf32>
!h = tensor<2xbf16>
kiln.param @w names ["w"] = dense<1.0> : !w
func.func @forward(%x: !h) -> !h {
  %0 = kiln.read @w : !w
  %1 = kiln.map exp %0 : (!w) -> !w
  %2 = kiln.cast %1 : (!w) -> !h
  %3 = kiln.map add %x, %2 : (!h, !h) -> !h
  return %3 : !h
}
