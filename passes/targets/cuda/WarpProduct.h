#pragma once

#include "passes/targets/cuda/SharedTile.h"

namespace kiln::cuda {

/// The dtype in which products of `operand` are added up.
DType sumTypeOf(DType operand);

enum class Multiplier : uint8_t {
  /// Each lane multiplies and adds for a tile of its own.
  Lanes,
  TensorCores,
  /// The same, for four warps of 16 rows at once. The sums are ready after `waitForProducts`.
  Warpgroup,
};

/// One warp's part of the product of two tiles. Its sums stay in registers, spread over the lanes.
class WarpProduct {
public:
  using Values = Emitter::Values;

  /// `rows` and `columns` are multiples of 16.
  WarpProduct(ThreadBlock &block, DType dtype, Multiplier multiplier, int64_t rows, int64_t columns,
              Size firstRow, Size firstColumn);

  Values zeros() const;

  /// Adds `a * bᵀ`, over an even number of `chunks` of their rows.
  Values multiply(Values sums, const OperandTile &a, const OperandTile &b, const Size &firstChunk,
                  int64_t chunks) const;
  /// Adds `a * b` in the lanes, over all of `a`'s columns.
  Values multiplyUntransposed(Values sums, const OperandTile &a, const OperandTile &b) const;
  /// Adds `a * b` on the tensor cores, from `b`'s row `firstOfB` on. `a` are the sums of another
  /// product of these rows, which are rounded to halves.
  Values multiplyHeld(Values sums, mlir::ValueRange a, const OperandTile &b,
                      const Size &firstOfB) const;

  /// The row and the column of one of this lane's sums.
  std::pair<Size, Size> placeOf(int64_t sum) const;
  /// On tensor cores, which of this lane's rows a sum is in. Four neighbouring lanes share each.
  int64_t ownRowOf(int64_t sum) const;

  /// Multiplies each row by its element of `factors`.
  Values scaleRows(Values sums, mlir::Value factors) const;
  void store(mlir::ValueRange sums, const SumTile &tile, const Size &slice = 0) const;

private:
  /// Gives this lane's registers of the right operand, from a column and a chunk of depth on.
  using Loader = llvm::function_ref<Values(const Size &column, const Size &chunk)>;

  Values inWarpgroup(Values sums, const OperandTile &a, const OperandTile &b,
                     const Size &firstChunk, int64_t chunks) const;
  /// One step of 32 bytes. `left` gives the registers of the fragment that starts at a row.
  void onTensorCores(Values &sums, DType ofRight, llvm::function_ref<Values(int64_t row)> left,
                     llvm::function_ref<Values(const Size &column)> right) const;
  Values inLanes(Values sums, const OperandTile &a, const Size &firstChunk, int64_t chunks,
                 Loader b) const;
  Values fragments(mlir::Value row, bool transposed) const;
  Values elementsOf(const OperandTile &tile, const Size &row, const Size &chunk) const;

  ThreadBlock &block;
  DType dtype, sumType;
  Multiplier multiplier;
  int64_t rows, columns;
  Size firstRow, firstColumn, lane;
};

} // namespace kiln::cuda
