// The instructions that came with `sm_90`. Pointers are generic, as the emitter's are.
#pragma once

#include "passes/targets/cuda/Instructions.h"

namespace kiln::cuda {

/// Waits until the kernel ahead has ended, and all that it wrote can be read.
void awaitEarlierKernel(Emitter &emitter);
/// Once every block has said this, the next kernel may start.
void admitNextKernel(Emitter &emitter);
/// Starts to bring global memory into the L2 cache. Both operands are multiples of 16 bytes.
void prefetch(Emitter &emitter, mlir::Value memory, mlir::Value bytes);

/// Waits for every thread of the cluster. If it `publishes`, earlier writes are then seen.
void clusterBarrier(Emitter &emitter, bool publishes);
/// The same place in the shared memory of the cluster's block number `rank`, an `i64`.
mlir::Value inBlockOfCluster(Emitter &emitter, mlir::Value shared, mlir::Value rank);

//===-- Only on `sm_90a`: four neighbouring warps multiply operands that lie in shared memory.

inline constexpr int64_t kWarpgroupRows = 64;

/// Lets products see what this thread has put into shared memory, once a barrier has followed.
void publishToProducts(Emitter &emitter);
/// Names 32 bytes of each row of a swizzled matrix whose rows have 128, as an `i64`. It grows by 1
/// for 16 bytes further along the rows.
mlir::Value describeMatrix(Emitter &emitter, mlir::Value shared);
void beginProducts(Emitter &emitter);
/// Starts `sums + a * bᵀ` for 64 rows, twice as many columns as a thread has sums, and a depth of
/// 32 bytes. Until a wait, only such products may use the result.
Emitter::Values startProduct(Emitter &emitter, DType dtype, mlir::Value a, mlir::Value b,
                             mlir::ValueRange sums);
void commitProducts(Emitter &emitter);
void waitForProducts(Emitter &emitter, int64_t groupsLeft);

} // namespace kiln::cuda
