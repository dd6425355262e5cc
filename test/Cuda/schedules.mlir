// RUN: kiln-opt %s --split-input-file --kiln-cuda-layout --kiln-fuse --kiln-schedule | FileCheck %s
// RUN: kiln-opt %s --split-input-file --kiln-cuda-layout=arch=sm_90a --kiln-fuse --kiln-schedule \
// RUN:   | FileCheck %s --check-prefix=HOPPER --implicit-check-not='{{x[0-9]+w}}'

!a = tensor<4096x512xf16>
!b = tensor<512x4096xf16>
!r = tensor<4096x4096xf32>
// CHECK-LABEL: @large_tiles_for_much_work
// CHECK: #cuda.matmul<tile = "128x128:3">
func.func @large_tiles_for_much_work(%a: !a, %b: !b) -> !r {
  %0 = kiln.matmul %a, %b : (!a, !b) -> !r
  return %0 : !r
}

// -----

!a = tensor<128x768xf16>
!b = tensor<768x768xf16>
!r = tensor<128x768xf32>
// CHECK-LABEL: @small_tiles_occupy_the_gpu
// CHECK: #cuda.matmul<tile = "32x32:6">
// HOPPER-LABEL: @small_tiles_occupy_the_gpu
// HOPPER: #cuda.matmul<tile = "64x48/4:3">
func.func @small_tiles_occupy_the_gpu(%a: !a, %b: !b) -> !r {
  %0 = kiln.matmul %a, %b : (!a, !b) -> !r
  return %0 : !r
}

// -----

!a = tensor<?x?x768xf16, #kiln.shape<"batch", "n", 768>>
!b = tensor<?x768x768xf16, #kiln.shape<"batch", 768, 768>>
!r = tensor<?x?x768xf32, #kiln.shape<"batch", "n", 768>>
// CHECK-LABEL: @two_tiles_for_named_sizes
// CHECK: #cuda.matmul<tile = "32x32:6", large = "128x128:3">
func.func @two_tiles_for_named_sizes(%a: !a, %b: !b) -> !r {
  %0 = kiln.matmul %a, %b : (!a, !b) -> !r
  return %0 : !r
}

// -----

!a = tensor<64x128x64xf16>
!r = tensor<64x128x64xf32>
// CHECK-LABEL: @many_heads_take_many_queries
// CHECK: #cuda.attention<queries = 128, keys = 64
func.func @many_heads_take_many_queries(%a: !a) -> !r {
  %0 = kiln.attention %a, %a, %a scale 0.5 : (!a, !a, !a) -> !r
  return %0 : !r
}

// -----

!a = tensor<2x128x64xf16>
!r = tensor<2x128x64xf32>
// CHECK-LABEL: @few_heads_take_few
// CHECK: #cuda.attention<queries = 16, keys = 128
func.func @few_heads_take_few(%a: !a) -> !r {
  %0 = kiln.attention %a, %a, %a scale 0.5 : (!a, !a, !a) -> !r
  return %0 : !r
}

// -----

!a = tensor<999x999xf16>
!r = tensor<999x999xf16>
// CHECK-LABEL: @sixteen_bytes_to_a_thread
// CHECK: #cuda.loops<lanes = 8, threads = 256>
func.func @sixteen_bytes_to_a_thread(%a: !a) -> !r {
  %0 = kiln.map neg %a : (!a) -> !r
  return %0 : !r
}

// -----

!a = tensor<50x32xf32>
!r = tensor<50x32xf32>
// CHECK-LABEL: @a_short_row_takes_part_of_a_warp
// CHECK: #cuda.rows<lanes = 4, group = 8,
func.func @a_short_row_takes_part_of_a_warp(%a: !a) -> !r {
  %0 = kiln.softmax %a : (!a) -> !r
  return %0 : !r
}

// -----

!a = tensor<50x4096xf32>
!r = tensor<50x4096xf32>
// CHECK-LABEL: @a_long_row_takes_a_block
// CHECK: #cuda.rows<lanes = 4, group = 256, threads = 256>
func.func @a_long_row_takes_a_block(%a: !a) -> !r {
  %0 = kiln.softmax %a : (!a) -> !r
  return %0 : !r
}

// -----

!a = tensor<50x4096xf32>
!r = tensor<50x1xf32>
// CHECK-LABEL: @threads_share_a_long_sum
// CHECK: #cuda.reduce<dim = 1, lanes = 4, group = 128, threads = 128, unrolled = false>
func.func @threads_share_a_long_sum(%a: !a) -> !r {
  %0 = kiln.reduce sum %a dims [1] : (!a) -> !r
  return %0 : !r
}

// -----

!a = tensor<5x4096xf32>
!r = tensor<1x4096xf32>
// CHECK-LABEL: @a_thread_takes_a_short_sum
// CHECK: #cuda.reduce<dim = 1, lanes = 4, group = 1, {{.*}} unrolled = true>
func.func @a_thread_takes_a_short_sum(%a: !a) -> !r {
  %0 = kiln.reduce sum %a dims [0] : (!a) -> !r
  return %0 : !r
}

// -----

!a = tensor<50x64xf32>
!r = tensor<50x64xf32>
// CHECK-LABEL: @a_warp_scans_a_row
// CHECK: #cuda.rows<lanes = 1, group = 32,
func.func @a_warp_scans_a_row(%a: !a) -> !r {
  %0 = kiln.scan sum %a dim 1 : (!a) -> !r
  return %0 : !r
}

// -----

!a = tensor<50x64xf32>
!r = tensor<50x64xf32>
// CHECK-LABEL: @a_thread_scans_a_column
// CHECK: #cuda.rows<lanes = 1, group = 1,
func.func @a_thread_scans_a_column(%a: !a) -> !r {
  %0 = kiln.scan sum %a dim 0 : (!a) -> !r
  return %0 : !r
}

// -----

!a = tensor<50x100xf32>
!r = tensor<50x100xi64>
// CHECK-LABEL: @a_block_sorts_a_row
// CHECK: #cuda.rows<lanes = 1, group = 128, threads = 128>
func.func @a_block_sorts_a_row(%a: !a) -> !r {
  %0 = kiln.argsort %a : (!a) -> !r
  return %0 : !r
}

// -----

!a = tensor<8xf32>
!b = tensor<8xi64>
!r = tensor<8xf32>
// CHECK-LABEL: @few_updates_go_in_order
// CHECK: #cuda.scatter<latest = false
func.func @few_updates_go_in_order(%a: !a, %b: !b) -> !r {
  %0 = kiln.scatter %a into %a[%b] dims [-1] : (!a, !a, !b) -> !r
  return %0 : !r
}

// -----

!a = tensor<800xf32>
!b = tensor<800xi64>
!r = tensor<800xf32>
// CHECK-LABEL: @many_updates_compete
// CHECK: #cuda.scatter<latest = true
func.func @many_updates_compete(%a: !a, %b: !b) -> !r {
  %0 = kiln.scatter %a into %a[%b] dims [-1] : (!a, !a, !b) -> !r
  return %0 : !r
}

// -----

!q = tensor<8x1x64xf16>
!k = tensor<8x2048x64xf16>
!r = tensor<8x1x64xf32>
// HOPPER-LABEL: @a_cluster_shares_the_keys_of_one_query
// HOPPER: #cuda.attention<queries = 16, {{.*}} splits = 8>
func.func @a_cluster_shares_the_keys_of_one_query(%q: !q, %k: !k) -> !r {
  %0 = kiln.attention %q, %k, %k scale 0.5 : (!q, !k, !k) -> !r
  return %0 : !r
}

// -----

!a = tensor<99x64xf32>
!r = tensor<64x99xf32>
// CHECK-LABEL: @a_transposition_goes_in_patches
// CHECK: #cuda.transpose<dim = 0, lanes = 1>
func.func @a_transposition_goes_in_patches(%a: !a) -> !r {
  %0 = kiln.permute %a [1, 0] : (!a) -> !r
  return %0 : !r
}
