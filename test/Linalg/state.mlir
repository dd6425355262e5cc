// RUN: kiln-opt %s --kiln-to-linalg | FileCheck %s --implicit-check-not=kiln.

!rows = tensor<?x2xf32, #kiln.shape<"n", 2>>
!more = tensor<?x2xf32, #kiln.shape<"n + 1", 2>>
kiln.param @first names [] = dense<1.0> : tensor<1x2xf32>
kiln.state @rows = @first

// CHECK-LABEL: @append(%arg0: tensor<1x2xf32> {ml_program.identifier = "x"},
// CHECK-SAME: %arg1: tensor<?x2xf32> {ml_program.identifier = "rows"})
// CHECK-SAME: -> (tensor<1x2xf32> {ml_program.identifier = "x"}, tensor<?x2xf32> {ml_program.identifier = "rows"})
// CHECK: %[[NEXT:.*]] = tensor.insert_slice %arg0
// CHECK: return %arg0, %[[NEXT]]
func.func @append(%x: tensor<1x2xf32> {kiln.name = "x"}) -> (tensor<1x2xf32> {kiln.writes = 0}) {
  %0 = kiln.read_state @rows : !rows
  %1 = kiln.concat %0, %x dim 0 : (!rows, tensor<1x2xf32>) -> !more
  kiln.write_state @rows = %1 : !more
  return %x : tensor<1x2xf32>
}

// CHECK-LABEL: @idle(%arg0: tensor<?x2xf32>
// CHECK-NEXT: return %arg0
func.func @idle() {
  return
}

// CHECK-LABEL: @initial_state() -> (tensor<?x2xf32> {ml_program.identifier = "rows"})
// CHECK: arith.constant dense<1.0{{.*}}> : tensor<1x2xf32>
