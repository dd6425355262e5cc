// RUN: kiln-opt %s --kiln-simplify | FileCheck %s

!image = tensor<1x2x5xf32>
!channels = tensor<1x2x1xf32>
!pixels = tensor<1x1x5xf32>
!filter = tensor<2x2x1xf32>
kiln.param @filter names ["filter"] = dense<2.0> : !filter
kiln.param @scale names ["scale"] = dense<3.0> : !channels
kiln.param @shift names ["shift"] = dense<4.0> : !channels
kiln.param @mask names ["mask"] = dense<5.0> : !pixels

// CHECK-LABEL: @scale_filter
// CHECK: %[[FILTER:.*]] = kiln.map mul {{.*}} -> tensor<2x2x1xf32>
// CHECK: %[[CONV:.*]] = kiln.conv %arg0, %[[FILTER]]
// CHECK-NEXT: return %[[CONV]]
func.func @scale_filter(%x: !image) -> !image {
  %w = kiln.read @filter : !filter
  %0 = kiln.conv %x, %w strides [1] padding [0] dilations [1] groups 1 : (!image, !filter) -> !image
  %s = kiln.read @scale : !channels
  %1 = kiln.broadcast %s : (!channels) -> !image
  %2 = kiln.map mul %0, %1 : (!image, !image) -> !image
  return %2 : !image
}

// CHECK-LABEL: @scale_filter_leaves_a_scale_per_pixel
// CHECK: %[[CONV:.*]] = kiln.conv
// CHECK: kiln.map mul %[[CONV]]
func.func @scale_filter_leaves_a_scale_per_pixel(%x: !image) -> !image {
  %w = kiln.read @filter : !filter
  %0 = kiln.conv %x, %w strides [1] padding [0] dilations [1] groups 1 : (!image, !filter) -> !image
  %s = kiln.read @mask : !pixels
  %1 = kiln.broadcast %s : (!pixels) -> !image
  %2 = kiln.map mul %0, %1 : (!image, !image) -> !image
  return %2 : !image
}

// CHECK-LABEL: @scale_filter_leaves_a_convolution_with_another_user
// CHECK: %[[CONV:.*]] = kiln.conv
// CHECK-NOT: kiln.conv
// CHECK: kiln.map mul %[[CONV]]
func.func @scale_filter_leaves_a_convolution_with_another_user(%x: !image) -> (!image, !image) {
  %w = kiln.read @filter : !filter
  %0 = kiln.conv %x, %w strides [1] padding [0] dilations [1] groups 1 : (!image, !filter) -> !image
  %s = kiln.read @scale : !channels
  %1 = kiln.broadcast %s : (!channels) -> !image
  %2 = kiln.map mul %0, %1 : (!image, !image) -> !image
  return %0, %2 : !image, !image
}

// CHECK-LABEL: @merge_biases
// CHECK: kiln.map add {{.*}} -> tensor<1x2x1xf32>
// CHECK-NEXT: kiln.broadcast
// CHECK-NEXT: kiln.map add
// CHECK-NEXT: return
func.func @merge_biases(%x: !image, %w: !filter) -> !image {
  %0 = kiln.conv %x, %w strides [1] padding [0] dilations [1] groups 1 : (!image, !filter) -> !image
  %a = kiln.read @scale : !channels
  %1 = kiln.broadcast %a : (!channels) -> !image
  %2 = kiln.map add %0, %1 : (!image, !image) -> !image
  %b = kiln.read @shift : !channels
  %3 = kiln.broadcast %b : (!channels) -> !image
  %4 = kiln.map add %2, %3 : (!image, !image) -> !image
  return %4 : !image
}

// CHECK-LABEL: @merge_biases_leaves_one_that_is_an_input
// CHECK-COUNT-2: kiln.map add {{.*}} -> tensor<1x2x5xf32>
func.func @merge_biases_leaves_one_that_is_an_input(%x: !image, %w: !filter, %b: !channels)
    -> !image {
  %0 = kiln.conv %x, %w strides [1] padding [0] dilations [1] groups 1 : (!image, !filter) -> !image
  %a = kiln.read @scale : !channels
  %1 = kiln.broadcast %a : (!channels) -> !image
  %2 = kiln.map add %0, %1 : (!image, !image) -> !image
  %3 = kiln.broadcast %b : (!channels) -> !image
  %4 = kiln.map add %2, %3 : (!image, !image) -> !image
  return %4 : !image
}

!rows = tensor<6x4x8xf32>
!each = tensor<6x8x5xf32>
!products = tensor<6x4x5xf32>
kiln.param @one names ["one"] = dense<1.0> : tensor<1x8x5xf32>
kiln.param @six names ["six"] = dense<1.0> : !each

// CHECK-LABEL: @share_matrix
// CHECK: kiln.matmul {{.*}} : (tensor<24x8xf32>, tensor<8x5xf32>)
func.func @share_matrix(%x: !rows) -> !products {
  %w = kiln.read @one : tensor<1x8x5xf32>
  %0 = kiln.broadcast %w : (tensor<1x8x5xf32>) -> !each
  %1 = kiln.matmul %x, %0 : (!rows, !each) -> !products
  return %1 : !products
}

// CHECK-LABEL: @share_matrix_leaves_a_matrix_for_each
// CHECK: kiln.matmul {{.*}} : (tensor<6x4x8xf32>, tensor<6x8x5xf32>)
func.func @share_matrix_leaves_a_matrix_for_each(%x: !rows) -> !products {
  %w = kiln.read @six : !each
  %0 = kiln.matmul %x, %w : (!rows, !each) -> !products
  return %0 : !products
}
