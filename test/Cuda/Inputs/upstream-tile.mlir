// A tile for MLIR's own lowering to tensor cores, which knows the fragment layouts independently of
// Kiln. The left half of %c becomes a * b[:8]ᵀ, and the right half a * b[:, :8].

!shared = memref<16x16xf16, #gpu.address_space<workgroup>>
#rows = affine_map<(m, n, k) -> (m, k)>
#columns = affine_map<(m, n, k) -> (n, k)>
#results = affine_map<(m, n, k) -> (m, n)>
#product = {indexing_maps = [#rows, #columns, #results], iterator_types = ["parallel", "parallel", "reduction"]}

gpu.module @kernels {
  gpu.func @matmul_0(%a: memref<16x16xf16>, %b: memref<16x16xf16>, %c: memref<16x16xf32>,
                            %scratch: !llvm.ptr, %fault: !llvm.ptr)
      kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c8 = arith.constant 8 : index
    %c32 = arith.constant 32 : index
    %c512 = arith.constant 512 : index
    %padding = arith.constant 0.0 : f16
    %zeros = arith.constant dense<0.0> : vector<16x8xf32>
    %memory = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
    %left = memref.view %memory[%c0][] : memref<?xi8, #gpu.address_space<workgroup>> to !shared
    %right = memref.view %memory[%c512][] : memref<?xi8, #gpu.address_space<workgroup>> to !shared

    %thread = gpu.thread_id x
    %row = affine.apply affine_map<(t) -> (t floordiv 8)>(%thread)
    %column = affine.apply affine_map<(t) -> (t mod 8 * 2)>(%thread)
    %x = vector.load %a[%row, %column] : memref<16x16xf16>, vector<2xf16>
    %y = vector.load %b[%row, %column] : memref<16x16xf16>, vector<2xf16>
    vector.store %x, %left[%row, %column] : !shared, vector<2xf16>
    vector.store %y, %right[%row, %column] : !shared, vector<2xf16>
    gpu.barrier

    %isFirstWarp = arith.cmpi ult, %thread, %c32 : index
    scf.if %isFirstWarp {
      %lhs = vector.transfer_read %left[%c0, %c0], %padding {in_bounds = [true, true]} : !shared, vector<16x16xf16>
      %plain = vector.transfer_read %right[%c0, %c0], %padding {in_bounds = [true, true]} : !shared, vector<8x16xf16>
      %turned = vector.transfer_read %right[%c0, %c0], %padding
          {in_bounds = [true, true], permutation_map = affine_map<(k, n) -> (n, k)>} : !shared, vector<8x16xf16>
      %0 = vector.contract #product %lhs, %plain, %zeros : vector<16x16xf16>, vector<8x16xf16> into vector<16x8xf32>
      %1 = vector.contract #product %lhs, %turned, %zeros : vector<16x16xf16>, vector<8x16xf16> into vector<16x8xf32>
      vector.transfer_write %0, %c[%c0, %c0] {in_bounds = [true, true]} : vector<16x8xf32>, memref<16x16xf32>
      vector.transfer_write %1, %c[%c0, %c8] {in_bounds = [true, true]} : vector<16x8xf32>, memref<16x16xf32>
    }
    gpu.return
  }
}
