// The ways to cut a matmul into blocks, and what each is likely to cost.
#pragma once

#include "passes/targets/cuda/WarpProduct.h"

namespace kiln::cuda {

struct Tiling {
  int64_t rows, columns, depthBytes;
  /// Where a tile has too few results for its warps, they share its depth instead.
  int64_t warpsDown, warpsAcross, warpsDeep;
  Multiplier multiplier = Multiplier::TensorCores;
  /// The blocks that share the depth of one tile.
  int64_t splits = 1;
  /// The slabs that shared memory holds at once.
  int64_t stages = 0;

  std::string name() const;
  int64_t threads() const { return warpsDown * warpsAcross * warpsDeep * kWarpSize; }
};

/// The sizes of a matmul.
struct Product {
  explicit Product(exec::RowMatmulOp op);

  /// The tiles along the batch, the rows and the columns.
  Shape gridOf(const Tiling &tiling) const;
  /// Those that one block multiplies.
  Size slabsOf(const Tiling &tiling) const;

  DType dtype;
  Size batch, rows, columns, depth;
};

llvm::SmallVector<Tiling, 0> legalTilings(const Product &product, TargetAttr target);

/// The time for a product with so many `batches` and `rows`.
double estimateCycles(const Product &product, const Tiling &tiling, int64_t batches, int64_t rows,
                      TargetAttr target);

} // namespace kiln::cuda
