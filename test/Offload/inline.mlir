// RUN: kiln-opt %s --kiln-inline | FileCheck %s --implicit-check-not=call --implicit-check-not=private
// RUN: kiln-opt %s --kiln-simplify | FileCheck %s --check-prefix=KEPT
// RUN: kiln-opt %s --kiln-mixed-precision --kiln-to-cpu -o /dev/null
// RUN: kiln-opt %s --kiln-to-linalg -o /dev/null
// RUN: kiln-compile %s -o %t.kiln
// RUN: kiln-run %t.kiln --describe | FileCheck %s --check-prefix=METHODS --implicit-check-not=prefix

// METHODS: "name": "forward"
// KEPT-COUNT-3: call @

!v = tensor<?xf32, #kiln.shape<"n">>
!prefix = tensor<?xf32, #kiln.shape<"min(m, n)">>

// Each copy of a function has its own `m`, and the caller's `n`.
// CHECK-LABEL: func.func @forward
// CHECK-NEXT: kiln.bind "[[FIRST:m[.0-9]+]]" = %arg1
// CHECK-NEXT: kiln.slice %arg0 {{.*}} -> tensor<?xf32, #kiln.shape<"min([[FIRST]], n)">>
// CHECK-NEXT: kiln.reduce
// CHECK-NEXT: kiln.map neg
// CHECK-NOT: "[[FIRST]]"
// CHECK: kiln.bind "m.{{.*}}" = %arg2
func.func @forward(%x: !v, %a: tensor<i64>, %b: tensor<i64>) -> (tensor<1xf32>, tensor<1xf32>) {
  %0 = call @negated(%x, %a) : (!v, tensor<i64>) -> tensor<1xf32>
  %1 = call @prefix_sum(%x, %b) : (!v, tensor<i64>) -> tensor<1xf32>
  return %0, %1 : tensor<1xf32>, tensor<1xf32>
}

func.func private @negated(%x: !v, %count: tensor<i64>) -> tensor<1xf32> {
  %0 = call @prefix_sum(%x, %count) : (!v, tensor<i64>) -> tensor<1xf32>
  %1 = kiln.map neg %0 : (tensor<1xf32>) -> tensor<1xf32>
  return %1 : tensor<1xf32>
}

func.func private @prefix_sum(%x: !v, %count: tensor<i64>) -> tensor<1xf32> {
  kiln.bind "m" = %count : tensor<i64>
  %0 = kiln.slice %x dim 0 start <0> step <1> : (!v) -> !prefix
  %1 = kiln.reduce sum %0 dims [0] : (!prefix) -> tensor<1xf32>
  return %1 : tensor<1xf32>
}
