#pragma once

#include "passes/targets/cuda/SharedTile.h"

namespace kiln::cuda {

/// The dtype in which products of `operand` are added up.
DType sumTypeOf(DType operand);

/// One warp's part of the product of two tiles. Its sums stay in registers, spread over the lanes.
class WarpProduct {
public:
  using Values = Emitter::Values;

  /// `rows` and `columns` are multiples of 16. Without tensor cores, each lane multiplies and adds
  /// for a tile of its own.
  WarpProduct(ThreadBlock &block, DType dtype, bool usesTensorCores, int64_t rows, int64_t columns,
              Size firstRow, Size firstColumn);

  Values zeros() const;

  /// Adds `a * bᵀ`, over an even number of `chunks` of their rows.
  Values multiply(Values sums, const OperandTile &a, const OperandTile &b, const Size &firstChunk,
                  int64_t chunks) const;
  /// Adds `a * b`, over all of `a`'s columns. On tensor cores, both hold halves.
  Values multiplyUntransposed(Values sums, const OperandTile &a, const OperandTile &b) const;

  /// Multiplies each row by its element of `factors`.
  Values scaleRows(Values sums, mlir::Value factors) const;
  void store(mlir::ValueRange sums, const SumTile &tile, const Size &slice = 0) const;

private:
  /// Gives this lane's registers of the right operand, from a column and a chunk of depth on.
  using Loader = llvm::function_ref<Values(const Size &column, const Size &chunk)>;

  Values onTensorCores(Values sums, const OperandTile &a, const Size &firstChunk, int64_t chunks,
                       Loader b) const;
  Values inLanes(Values sums, const OperandTile &a, const Size &firstChunk, int64_t chunks,
                 Loader b) const;
  Values fragments(mlir::Value row, bool transposed) const;
  Values elementsOf(const OperandTile &tile, const Size &row, const Size &chunk) const;
  std::pair<Size, Size> placeOf(int64_t sum) const;

  ThreadBlock &block;
  DType dtype, sumType;
  bool usesTensorCores;
  int64_t rows, columns;
  Size firstRow, firstColumn, lane;
};

} // namespace kiln::cuda
