// Every op prints as it is written, and survives bytecode.
// RUN: kiln-opt %s | kiln-opt | FileCheck %s
// RUN: kiln-opt %s --emit-bytecode | kiln-opt | FileCheck %s

!v = tensor<4xf32>
!m = tensor<2x4xf32>
!n = tensor<?xf32, #kiln.shape<"n">>

// CHECK: kiln.param @w names ["a.w", "b.w"] = dense<1.0{{.*}}> : tensor<4xf32>
kiln.param @w names ["a.w", "b.w"] = dense<1.0> : !v
// CHECK: kiln.param @h buffer names ["h"]
kiln.param @h buffer names ["h"] = dense<0.0> : !v
// CHECK: kiln.state @hidden = @h
kiln.state @hidden = @h

// CHECK-LABEL: @sources
func.func @sources(%x: !n) {
  // CHECK: kiln.read @w : tensor<4xf32>
  %0 = kiln.read @w : !v
  // CHECK: kiln.constant 200 : ui8 -> tensor<2xui8>
  %1 = kiln.constant 200 : ui8 -> tensor<2xui8>
  // Sizes print in their normal form.
  // CHECK: kiln.size <"2*n - 1"> : tensor<i64>
  %2 = kiln.size <"n - 1 + n"> : tensor<i64>
  // CHECK: kiln.iota dim 1 : tensor<2x?xi64, #kiln.shape<2, "n">>
  %3 = kiln.iota dim 1 : tensor<2x?xi64, #kiln.shape<2, "n">>
  return
}

// CHECK-LABEL: @movement
func.func @movement(%v: !v, %m: !m, %i: tensor<4xi64>) {
  // CHECK: kiln.map add %arg0, %arg0
  %0 = kiln.map add %v, %v : (!v, !v) -> !v
  // CHECK: kiln.cast checked %arg0 : (tensor<4xf32>) -> tensor<4xf16>
  %1 = kiln.cast checked %v : (!v) -> tensor<4xf16>
  // CHECK: kiln.reshape %arg0
  %2 = kiln.reshape %v : (!v) -> tensor<1x4xf32>
  // CHECK: kiln.permute %arg1 [1, 0]
  %3 = kiln.permute %m [1, 0] : (!m) -> tensor<4x2xf32>
  // CHECK: kiln.broadcast %2
  %4 = kiln.broadcast %2 : (tensor<1x4xf32>) -> !m
  // CHECK: kiln.slice %arg0 dim 0 start <3> step <-2>
  %5 = kiln.slice %v dim 0 start <3> step <-2> : (!v) -> tensor<2xf32>
  // CHECK: kiln.window %arg0 dim 0 stride 2 dilation 1
  %6 = kiln.window %v dim 0 stride 2 dilation 1 : (!v) -> tensor<2x2xf32>
  // CHECK: kiln.concat %5, %5 dim 0
  %7 = kiln.concat %5, %5 dim 0 : (tensor<2xf32>, tensor<2xf32>) -> !v
  // CHECK: kiln.insert %5 into %arg0 starts <1> steps <2>
  %8 = kiln.insert %5 into %v starts <1> steps <2> : (!v, tensor<2xf32>) -> !v
  // CHECK: kiln.gather %arg1[%arg2] dims [-1, 0] wrap
  %9 = kiln.gather %m[%i] dims [-1, 0] wrap : (!m, tensor<4xi64>) -> !v
  // CHECK: kiln.scatter %arg0 into %arg1[%arg2] dims [-1, 0] combine max
  %10 = kiln.scatter %v into %m[%i] dims [-1, 0] combine max : (!m, !v, tensor<4xi64>) -> !m
  return
}

// CHECK-LABEL: @anchors
func.func @anchors(%m: !m, %s: tensor<2x2xf32>, %c: tensor<1x1x4xf16>) {
  // CHECK: kiln.reduce sum %arg0 dims [1]
  %0 = kiln.reduce sum %m dims [1] : (!m) -> tensor<2x1xf32>
  // CHECK: kiln.scan product %arg0 dim 1
  %1 = kiln.scan product %m dim 1 : (!m) -> !m
  // CHECK: kiln.argsort descending %arg0
  %2 = kiln.argsort descending %m : (!m) -> tensor<2x4xi64>
  // CHECK: kiln.softmax safe %arg0
  %3 = kiln.softmax safe %m : (!m) -> !m
  // CHECK: kiln.normalize centered %arg0 epsilon 2.5{{0*}}e-01
  %4 = kiln.normalize centered %m epsilon 0.25 : (!m) -> !m
  // CHECK: kiln.matmul %arg1, %arg0
  %5 = kiln.matmul %s, %m : (tensor<2x2xf32>, !m) -> !m
  // CHECK: kiln.conv %arg2, %arg2 strides [1] padding [1] dilations [1] groups 1
  %6 = kiln.conv %c, %c strides [1] padding [1] dilations [1] groups 1
      : (tensor<1x1x4xf16>, tensor<1x1x4xf16>) -> tensor<1x1x3xf32>
  // CHECK: kiln.attention safe %arg0, %arg0, %arg0 bias %arg1 scale 5.0{{0*}}e-01
  %7 = kiln.attention safe %m, %m, %m bias %s scale 0.5 : (!m, !m, !m, tensor<2x2xf32>) -> !m
  return
}

// CHECK-LABEL: @control
func.func @control(%v: !v, %count: tensor<i64>) {
  // CHECK: kiln.bind "$k" = %arg1
  kiln.bind "$k" = %count : tensor<i64>
  // CHECK: kiln.check <"lt($k, 9)"> else "{0} is too many" <"$k">
  kiln.check <"lt($k, 9)"> else "{0} is too many" <"$k">
  // CHECK: kiln.read_state @hidden
  %0 = kiln.read_state @hidden : !v
  // CHECK: kiln.if <"$k"> defines ["n"] -> tensor<?xf32, #kiln.shape<"n">> {
  %1 = kiln.if <"$k"> defines ["n"] -> !n {
    // CHECK: kiln.yield <4> %arg0
    kiln.yield <4> %v : !v
  } else {
    kiln.yield <4> %0 : !v
  }
  // CHECK: kiln.while <"lt(i, n)"> defines ["i"] = <0> (%arg0)
  %2 = kiln.while <"lt(i, n)"> defines ["i"] = <0> (%v) : (!v) -> !v {
  ^bb0(%x: !v):
    kiln.yield <"i + 1"> %x : !v
  }
  // CHECK: kiln.write_state @hidden = %2
  kiln.write_state @hidden = %2 : !v
  return
}
