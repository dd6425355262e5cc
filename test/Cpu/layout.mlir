// RUN: kiln-opt %s --kiln-cpu-layout=cpu=x86-64-v3 | FileCheck %s
// RUN: kiln-opt %s --kiln-cpu-layout=winograd=false | FileCheck %s --check-prefix=DIRECT
// DIRECT-NOT: cpu.to_winograd

// CHECK: exec.target = #cpu.target<architecture = "x86_64", name = "x86-64-v3", {{.*}}"avx2", "fma", {{.*}} vector_bytes = 32

// CHECK-LABEL: @epilogue_before_views
// CHECK: exec.row_matmul {{.*}} tensor<1x125x20xf32>) -> tensor<1x5x125xf32>
// CHECK-NEXT: kiln.map tanh {{.*}} -> tensor<1x5x125xf32>
func.func @epilogue_before_views(%x: tensor<5x20xf32>, %w: tensor<20x125xf32>) -> tensor<5x125xf32> {
  %0 = kiln.matmul %x, %w : (tensor<5x20xf32>, tensor<20x125xf32>) -> tensor<5x125xf32>
  %1 = kiln.map tanh %0 : (tensor<5x125xf32>) -> tensor<5x125xf32>
  return %1 : tensor<5x125xf32>
}

!x = tensor<1x8x5x6xf32>

// Data stays channels-last from one convolution to the next.
// CHECK-LABEL: @channels_last
// CHECK: kiln.permute %arg0 [0, 2, 3, 1]
// CHECK: exec.row_matmul
// CHECK-NOT: tensor<1x8x5x6xf32>
// CHECK: kiln.reduce sum
// CHECK: kiln.permute {{.*}} [0, 3, 1, 2]
func.func @channels_last(%x: !x, %w: tensor<8x8x1x1xf32>, %d: tensor<8x1x3x3xf32>) -> !x {
  %0 = kiln.conv %x, %w strides [1, 1] padding [0, 0] dilations [1, 1] groups 1
      : (!x, tensor<8x8x1x1xf32>) -> !x
  %1 = kiln.map tanh %0 : (!x) -> !x
  %2 = kiln.conv %1, %d strides [1, 1] padding [1, 1] dilations [1, 1] groups 8
      : (!x, tensor<8x1x3x3xf32>) -> !x
  return %2 : !x
}

// CHECK-LABEL: @group_norm
// CHECK-NOT: kiln.normalize
// CHECK: kiln.reduce sum {{.*}} -> tensor<1x5x1x8xf32>
// CHECK-NOT: kiln.normalize
// CHECK: return
func.func @group_norm(%x: !x, %w: tensor<8x8x1x1xf32>) -> !x {
  %0 = kiln.conv %x, %w strides [1, 1] padding [0, 0] dilations [1, 1] groups 1
      : (!x, tensor<8x8x1x1xf32>) -> !x
  %1 = kiln.reshape %0 : (!x) -> tensor<1x2x120xf32>
  %2 = kiln.normalize centered %1 epsilon 1.0e-5 : (tensor<1x2x120xf32>) -> tensor<1x2x120xf32>
  %3 = kiln.reshape %2 : (tensor<1x2x120xf32>) -> !x
  return %3 : !x
}

!large = tensor<1x128x30x30xf32>
!filter = tensor<128x128x3x3xf32>
kiln.param @filter names ["filter"] = dense<1.0> : !filter

// CHECK-LABEL: @winograd
// CHECK: cpu.to_winograd {{.*}} tile 4 : (tensor<1x34x34x128xf32>) -> tensor<64x36x128xf32>
// CHECK: cpu.to_winograd filter
// CHECK: exec.row_matmul %{{.*}}, %[[FILTER:[0-9]+]]
// CHECK: cpu.from_winograd %{{.*}} of %{{.*}}, %[[FILTER]] tile 4 {{.*}} -> tensor<1x30x30x128xf32>
func.func @winograd(%x: !large) -> !large {
  %filter = kiln.read @filter : !filter
  %0 = kiln.conv %x, %filter strides [1, 1] padding [1, 1] dilations [1, 1] groups 1
      : (!large, !filter) -> !large
  return %0 : !large
}

!v = tensor<4xf32>

// CHECK-LABEL: @a_hard_sigmoid_multiplies
// CHECK: kiln.map mul
// CHECK-NEXT: kiln.map div %arg0
func.func @a_hard_sigmoid_multiplies(%x: !v) -> (!v, !v) {
  %six = kiln.constant 6.0 : f32 -> !v
  %0 = kiln.map min %x, %six : (!v, !v) -> !v
  %1 = kiln.map div %0, %six : (!v, !v) -> !v
  %2 = kiln.map div %x, %six : (!v, !v) -> !v
  return %1, %2 : !v, !v
}

// CHECK-LABEL: @one_query
// CHECK: cpu.attend_in_parts {{.*}} group 1 {{.*}} -> tensor<2x1x4x10xf32>
// CHECK-NEXT: cpu.join_parts
func.func @one_query(%q: tensor<2x1x8xf32>, %k: tensor<2x500x8xf32>) -> tensor<2x1x8xf32> {
  %0 = kiln.attention %q, %k, %k scale 0.5
      : (tensor<2x1x8xf32>, tensor<2x500x8xf32>, tensor<2x500x8xf32>) -> tensor<2x1x8xf32>
  return %0 : tensor<2x1x8xf32>
}

// CHECK-LABEL: @few_of_a_sort
// CHECK: cpu.select descending %arg0
func.func @few_of_a_sort(%x: tensor<999xf32>) -> tensor<5xi64> {
  %0 = kiln.argsort descending %x : (tensor<999xf32>) -> tensor<999xi64>
  %1 = kiln.slice %0 dim 0 start <0> step <1> : (tensor<999xi64>) -> tensor<5xi64>
  return %1 : tensor<5xi64>
}

// CHECK-LABEL: @long_sum
// CHECK: kiln.reduce sum {{.*}} (tensor<16x62500xf32>) -> tensor<16x1xf32>
// CHECK-NEXT: kiln.reduce sum
func.func @long_sum(%x: tensor<1000000xf32>) -> tensor<1xf32> {
  %0 = kiln.reduce sum %x dims [0] : (tensor<1000000xf32>) -> tensor<1xf32>
  return %0 : tensor<1xf32>
}
