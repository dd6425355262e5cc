// Version 1 of the bytecode may hold these ops, so they are read and printed. No pass takes them.
// RUN: kiln-opt %s --emit-bytecode | kiln-opt | FileCheck %s
// RUN: not kiln-compile %s -o %t 2>&1 | FileCheck %s --check-prefix=REFUSED
// REFUSED: error: {{.*}}kiln.weight

!image = tensor<1x4x4x8xf32>
!tiles = tensor<1x16x8xf32>

kiln.param @w names ["w"] = dense<1.0> : !image
// CHECK: kiln.weight @packed = @kernel [@w]
kiln.weight @packed = @kernel [@w] : !image

func.func @kernel(%x: !image) -> !image {
  // CHECK: kiln.launch @kernel(%arg0)
  %0 = kiln.launch @kernel(%x) : (!image) -> !image
  // CHECK: kiln.packed_matmul %arg0, %0
  %1 = kiln.packed_matmul %x, %0 : (!image, !image) -> !tiles
  // CHECK: kiln.to_winograd %arg0 tile 2
  %2 = kiln.to_winograd %x tile 2 : (!image) -> !tiles
  // CHECK: kiln.from_winograd %2 of %arg0, %0 tile 2
  %3 = kiln.from_winograd %2 of %x, %0 tile 2 : (!tiles, !image, !image) -> !image
  return %3 : !image
}
