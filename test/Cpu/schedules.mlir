// RUN: kiln-opt %s --split-input-file --kiln-cpu-layout=cpu=x86-64-v3 --kiln-fuse --kiln-schedule \
// RUN:   | FileCheck %s --check-prefixes=CHECK,V3
// RUN: kiln-opt %s --split-input-file --kiln-cpu-layout=cpu=x86-64-v4 --kiln-fuse --kiln-schedule \
// RUN:   | FileCheck %s --check-prefixes=CHECK,V4

!a = tensor<64x64xf32>
!b = tensor<64x264xf32>
!r = tensor<64x264xf32>
// CHECK-LABEL: @the_tile_that_wastes_least
// V3: microkernel = "f32_4x24"
// V4: microkernel = "f32_8x48"
func.func @the_tile_that_wastes_least(%a: !a, %b: !b) -> !r {
  %0 = kiln.matmul %a, %b : (!a, !b) -> !r
  return %0 : !r
}

// -----

!a = tensor<64x64xf32>
!b = tensor<64x256xf32>
!r = tensor<64x256xf32>
// CHECK-LABEL: @the_fastest_tile
// V3: microkernel = "f32_6x16"
// V4: microkernel = "f32_6x64"
func.func @the_fastest_tile(%a: !a, %b: !b) -> !r {
  %0 = kiln.matmul %a, %b : (!a, !b) -> !r
  return %0 : !r
}

// -----

!a = tensor<64x512xf32>
!b = tensor<512x2xf32>
!r = tensor<64x2xf32>
// CHECK-LABEL: @a_narrow_matmul_takes_dot_products
// V3: microkernel = "f32_8x1x8"
// V4: microkernel = "f32_8x1x16"
func.func @a_narrow_matmul_takes_dot_products(%a: !a, %b: !b) -> !r {
  %0 = kiln.matmul %a, %b : (!a, !b) -> !r
  return %0 : !r
}

// -----

!a = tensor<64x64xf64>
!b = tensor<64x256xf64>
!r = tensor<64x256xf64>
// CHECK-LABEL: @tiles_of_other_dtypes
// V3: microkernel = "f64_6x8"
// V4: microkernel = "f64_6x32"
func.func @tiles_of_other_dtypes(%a: !a, %b: !b) -> !r {
  %0 = kiln.matmul %a, %b : (!a, !b) -> !r
  return %0 : !r
}

// -----

!a = tensor<64x4096xf32>
!b = tensor<4096x256xf32>
!r = tensor<64x256xf32>
// CHECK-LABEL: @slabs_fit_the_cache
// V3: depth_block = 1024, unroll = 4
// V4: depth_block = 512, unroll = 4
func.func @slabs_fit_the_cache(%a: !a, %b: !b) -> !r {
  %0 = kiln.matmul %a, %b : (!a, !b) -> !r
  return %0 : !r
}

// -----

!a = tensor<600x9xf32>
!b = tensor<9x256xf32>
!r = tensor<600x256xf32>
// CHECK-LABEL: @shallow_panels_go_together
// CHECK: depth_block = 9, unroll = 1, panels = {{[2-9]|[1-9][0-9]+}},
func.func @shallow_panels_go_together(%a: !a, %b: !b) -> !r {
  %0 = kiln.matmul %a, %b : (!a, !b) -> !r
  return %0 : !r
}

// -----

!a = tensor<48x64xf32>
!r = tensor<48x64xf32>
// CHECK-LABEL: @attention
// V3: #cpu.attention<keys = "f32_6x16", values = "f32_6x16", tiles = 32>
// V4: #cpu.attention<keys = "f32_8x48", values = "f32_8x32", tiles = 32>
func.func @attention(%a: !a) -> !r {
  %0 = kiln.attention %a, %a, %a scale 0.5 : (!a, !a, !a) -> !r
  return %0 : !r
}

// -----

!a = tensor<50x3xf32>
!r = tensor<50x3xf32>
// CHECK-LABEL: @short_rows_merge
// V3: #cpu.loops<merged = 2, lanes = 8>
// V4: #cpu.loops<merged = 2, lanes = 16>
func.func @short_rows_merge(%a: !a) -> !r {
  %0 = kiln.map neg %a : (!a) -> !r
  return %0 : !r
}

// -----

!a = tensor<50x21xf32>
!r = tensor<50x19xf32>
// CHECK-LABEL: @unless_that_takes_gathers
// CHECK: #cpu.loops<merged = 1,
func.func @unless_that_takes_gathers(%a: !a) -> !r {
  %0 = kiln.slice %a dim 1 start <1> step <1> : (!a) -> !r
  return %0 : !r
}

// -----

!a = tensor<50x4xf32>
!r = tensor<50x4xf32>
// CHECK-LABEL: @a_short_row_takes_short_vectors
// CHECK: #cpu.vectors<lanes = 4>
func.func @a_short_row_takes_short_vectors(%a: !a) -> !r {
  %0 = kiln.softmax %a : (!a) -> !r
  return %0 : !r
}

// -----

!a = tensor<50x64xf32>
!r = tensor<50x1xf32>
// CHECK-LABEL: @a_sum_runs_along_a_row
// CHECK: #cpu.reduce<dim = 1, {{.*}} strip = 0, unrolled = false>
func.func @a_sum_runs_along_a_row(%a: !a) -> !r {
  %0 = kiln.reduce sum %a dims [1] : (!a) -> !r
  return %0 : !r
}

// -----

!a = tensor<5x64xf32>
!r = tensor<1x64xf32>
// CHECK-LABEL: @or_across_columns
// CHECK: #cpu.reduce<dim = 1, {{.*}} strip = 0, unrolled = true>
func.func @or_across_columns(%a: !a) -> !r {
  %0 = kiln.reduce sum %a dims [0] : (!a) -> !r
  return %0 : !r
}

// -----

!a = tensor<58x32xf32>
!r = tensor<56x32x1xf32>
// CHECK-LABEL: @overlapping_windows_go_in_strips
// V3: #cpu.reduce<dim = 1, lanes = 8, strip = 7,
// V4: #cpu.reduce<dim = 1, lanes = 16, strip = 8,
func.func @overlapping_windows_go_in_strips(%a: !a) -> !r {
  %0 = kiln.window %a dim 0 stride 1 dilation 1 : (!a) -> tensor<56x32x3xf32>
  %1 = kiln.reduce max %0 dims [2] : (tensor<56x32x3xf32>) -> !r
  return %1 : !r
}

// -----

// CHECK-LABEL: @planes_become_pixels_without_gathers
// CHECK: exec.kernel @permute_{{.*}}(%arg0: tensor<3x99xf32>) {{.*}} #cpu.interleave<lanes = {{8|16}}>
func.func @planes_become_pixels_without_gathers(%x: tensor<3x99xf32>) -> tensor<99x3xf32> {
  %0 = kiln.permute %x [1, 0] : (tensor<3x99xf32>) -> tensor<99x3xf32>
  return %0 : tensor<99x3xf32>
}
