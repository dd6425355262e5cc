// RUN: kiln-opt %s --kiln-simplify | FileCheck %s

!m = tensor<2x3xf32>
!flat = tensor<6xf32>
!none = tensor<0x3xf32>

// CHECK-LABEL: @fold_empty
// CHECK-NEXT: %[[EMPTY:.*]] = kiln.constant
// CHECK-NEXT: return %[[EMPTY]]
func.func @fold_empty(%x: !none) -> !none {
  %0 = kiln.map exp %x : (!none) -> !none
  return %0 : !none
}

!maybe = tensor<?xf32, #kiln.shape<"n">>
// CHECK-LABEL: @fold_empty_leaves_what_only_may_be_empty
// CHECK-NEXT: kiln.map exp
func.func @fold_empty_leaves_what_only_may_be_empty(%x: !maybe) -> !maybe {
  %0 = kiln.map exp %x : (!maybe) -> !maybe
  return %0 : !maybe
}

// CHECK-LABEL: @fold_constant_view
// CHECK-NEXT: kiln.constant 2.0{{.*}} -> tensor<6xf32>
// CHECK-NEXT: return
func.func @fold_constant_view() -> !flat {
  %0 = kiln.constant 2.0 : f32 -> !m
  %1 = kiln.reshape %0 : (!m) -> !flat
  return %1 : !flat
}

// CHECK-LABEL: @fold_constant_view_leaves_an_iota
// CHECK-NEXT: kiln.iota
// CHECK-NEXT: kiln.reshape
func.func @fold_constant_view_leaves_an_iota() -> tensor<6xi64> {
  %0 = kiln.iota dim 1 : tensor<2x3xi64>
  %1 = kiln.reshape %0 : (tensor<2x3xi64>) -> tensor<6xi64>
  return %1 : tensor<6xi64>
}

// CHECK-LABEL: @merge_reshapes
// CHECK-NEXT: kiln.reshape %arg0 : (tensor<2x3xf32>) -> tensor<3x2xf32>
// CHECK-NEXT: return
func.func @merge_reshapes(%x: !m) -> tensor<3x2xf32> {
  %0 = kiln.reshape %x : (!m) -> !flat
  %1 = kiln.reshape %0 : (!flat) -> tensor<3x2xf32>
  return %1 : tensor<3x2xf32>
}

// CHECK-LABEL: @merge_reshapes_stops_at_a_permutation
// CHECK-NEXT: kiln.reshape
// CHECK-NEXT: kiln.permute
// CHECK-NEXT: kiln.reshape
func.func @merge_reshapes_stops_at_a_permutation(%x: !flat) -> !flat {
  %0 = kiln.reshape %x : (!flat) -> !m
  %1 = kiln.permute %0 [1, 0] : (!m) -> tensor<3x2xf32>
  %2 = kiln.reshape %1 : (tensor<3x2xf32>) -> !flat
  return %2 : !flat
}

!cube = tensor<2x2x2xf32>
// CHECK-LABEL: @merge_permutes
// CHECK-NEXT: kiln.permute %arg0 [1, 2, 0]
// CHECK-NEXT: return
func.func @merge_permutes(%x: !cube) -> !cube {
  %0 = kiln.permute %x [1, 0, 2] : (!cube) -> !cube
  %1 = kiln.permute %0 [0, 2, 1] : (!cube) -> !cube
  return %1 : !cube
}

// CHECK-LABEL: @merge_permutes_leaves_one_that_keeps_the_type
// CHECK-NEXT: kiln.permute %arg0 [1, 0, 2]
func.func @merge_permutes_leaves_one_that_keeps_the_type(%x: !cube) -> !cube {
  %0 = kiln.permute %x [1, 0, 2] : (!cube) -> !cube
  return %0 : !cube
}

// CHECK-LABEL: @merge_broadcasts
// CHECK-NEXT: kiln.broadcast %arg0 : (tensor<1x1xf32>) -> tensor<2x3xf32>
// CHECK-NEXT: return
func.func @merge_broadcasts(%x: tensor<1x1xf32>) -> !m {
  %0 = kiln.broadcast %x : (tensor<1x1xf32>) -> tensor<1x3xf32>
  %1 = kiln.broadcast %0 : (tensor<1x3xf32>) -> !m
  return %1 : !m
}

// CHECK-LABEL: @merge_broadcasts_stops_at_a_reshape
// CHECK-NEXT: kiln.broadcast
// CHECK-NEXT: kiln.reshape
// CHECK-NEXT: kiln.broadcast
func.func @merge_broadcasts_stops_at_a_reshape(%x: tensor<1x3xf32>) -> tensor<4x6xf32> {
  %0 = kiln.broadcast %x : (tensor<1x3xf32>) -> !m
  %1 = kiln.reshape %0 : (!m) -> tensor<1x6xf32>
  %2 = kiln.broadcast %1 : (tensor<1x6xf32>) -> tensor<4x6xf32>
  return %2 : tensor<4x6xf32>
}

// CHECK-LABEL: @permute_to_reshape
// CHECK-NEXT: kiln.reshape %arg0
func.func @permute_to_reshape(%x: tensor<2x1x3xf32>) -> tensor<1x2x3xf32> {
  %0 = kiln.permute %x [1, 0, 2] : (tensor<2x1x3xf32>) -> tensor<1x2x3xf32>
  return %0 : tensor<1x2x3xf32>
}

// CHECK-LABEL: @permute_to_reshape_leaves_one_that_moves_elements
// CHECK-NEXT: kiln.permute %arg0
func.func @permute_to_reshape_leaves_one_that_moves_elements(%x: tensor<2x1x3xf32>)
    -> tensor<3x1x2xf32> {
  %0 = kiln.permute %x [2, 1, 0] : (tensor<2x1x3xf32>) -> tensor<3x1x2xf32>
  return %0 : tensor<3x1x2xf32>
}

// CHECK-LABEL: @drop_empty_pieces
// CHECK-NEXT: kiln.concat %arg0, %arg0 dim 0
func.func @drop_empty_pieces(%x: !m, %none: !none) -> tensor<4x3xf32> {
  %0 = kiln.concat %x, %none, %x dim 0 : (!m, !none, !m) -> tensor<4x3xf32>
  return %0 : tensor<4x3xf32>
}

!longer = tensor<?xf32, #kiln.shape<"n + 6">>
// CHECK-LABEL: @drop_empty_pieces_leaves_what_only_may_be_empty
// CHECK-NEXT: kiln.concat %arg0, %arg1
func.func @drop_empty_pieces_leaves_what_only_may_be_empty(%x: !flat, %y: !maybe) -> !longer {
  %0 = kiln.concat %x, %y dim 0 : (!flat, !maybe) -> !longer
  return %0 : !longer
}

!column = tensor<2x1xf32>
// CHECK-LABEL: @unstack
// CHECK-NEXT: return %arg1
func.func @unstack(%re: !column, %im: !column) -> !column {
  %0 = kiln.concat %re, %im dim 1 : (!column, !column) -> tensor<2x2xf32>
  %1 = kiln.slice %0 dim 1 start <1> step <1> : (tensor<2x2xf32>) -> !column
  return %1 : !column
}

// CHECK-LABEL: @unstack_leaves_a_part_of_a_wider_piece
// CHECK-NEXT: kiln.concat
// CHECK-NEXT: kiln.slice
func.func @unstack_leaves_a_part_of_a_wider_piece(%a: !m, %b: !column) -> !column {
  %0 = kiln.concat %a, %b dim 1 : (!m, !column) -> tensor<2x4xf32>
  %1 = kiln.slice %0 dim 1 start <1> step <1> : (tensor<2x4xf32>) -> !column
  return %1 : !column
}
