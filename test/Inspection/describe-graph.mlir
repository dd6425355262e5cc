// RUN: kiln-opt %s --kiln-describe-graph -o %t | python -m json.tool --indent=1 | tr -d ' \n' \
// RUN:   | FileCheck %s
// The IR is left alone.
// RUN: kiln-opt %s | diff - %t

// CHECK:      "stage":"kiln"
// CHECK-SAME: "shape":["n",2],"dtype":"f32","foldable":false
// CHECK-SAME: "shape":[1,2],"dtype":"f32","foldable":true
// CHECK-SAME: "name":"kiln.param",{{.*}}"attributes":{"names":["w"],"sym_name":"w"}
// CHECK-SAME: "attributes":{"value":-Infinity}
// CHECK-SAME: "name":"kiln.map","module_path":"head.0","source":"model.py:7"
// CHECK-SAME: "attributes":{"function":"max"},"operands":[1,2],"results":[3]
// CHECK-SAME: "attributes":{"combiner":"sum","dims":[0]}
!x = tensor<?x2xf32, #kiln.shape<"n", 2>>
!w = tensor<1x2xf32>
kiln.param @w names ["w"] = dense<1.0> : !w
func.func @forward(%x: !x) -> (!w, !w) {
  %0 = kiln.read @w : !w
  %1 = kiln.constant 0xFF800000 : f32 -> !w
  %2 = kiln.map max %0, %1 : (!w, !w) -> !w loc("head.0"("model.py":7:1))
  %3 = kiln.reduce sum %x dims [0] : (!x) -> !w
  return %2, %3 : !w, !w
}
