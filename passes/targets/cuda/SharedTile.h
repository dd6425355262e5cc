// Parts of matrices in shared memory, laid out so that no access meets another in a bank.
#pragma once

#include "passes/targets/cuda/ThreadBlock.h"

namespace kiln::cuda {

/// A matrix that is part of a tensor, and where a tile starts in it.
struct Placement {
  Size rows, columns;
  /// `firstColumn` is a multiple of 16 bytes.
  Size firstRow, firstColumn;
  std::function<Index(const Size &row, const Size &column)> indexOf;
};

/// An operand of a product. Rows are cut into chunks of 16 bytes, and each row has its chunks in
/// another order, so that eight rows of one chunk fill the banks as eight chunks of one row do.
/// The first 128 bytes of all rows come first, then the next, which is the layout that `wgmma`
/// reads.
class OperandTile {
public:
  /// The order of the chunks repeats after so many bytes.
  static constexpr int64_t kSwizzleBytes = 1024;

  /// `columns` fill whole chunks. There is room for `stages` tiles.
  OperandTile(ThreadBlock &block, DType dtype, int64_t rows, int64_t columns, int64_t stages = 1);
  static int64_t bytesFor(DType dtype, int64_t rows, int64_t columns);

  OperandTile stage(const Size &number) const;

  /// The block fills the tile, with zeros beyond the matrix. Where `tensor` is memory that is read
  /// through views and padding, the copies are asynchronous.
  void fill(mlir::Value tensor, const Placement &placement) const;

  mlir::Value address(const Size &row, const Size &chunk) const;
  /// For a warpgroup's product. `row` is a multiple of 8, and `chunk` is even.
  mlir::Value descriptor(const Size &row, const Size &chunk) const;
  /// These two access the `number`th vector of a row, which lies within a chunk.
  mlir::Value load(const Size &row, const Size &number, int64_t width) const;
  void store(mlir::Value value, const Size &row, const Size &number, int64_t width) const;

  int64_t chunkWidth() const { return kVectorBytes / byteWidth(dtype); }
  int64_t chunks() const { return columns / chunkWidth(); }

  ThreadBlock &block;
  DType dtype;
  int64_t rows, columns;

private:
  /// False, having written nothing, unless vectors of `width` are whole and aligned in memory.
  bool copy(mlir::Value tensor, const Placement &placement, int64_t width) const;
  void compute(mlir::Value tensor, const Placement &placement) const;

  mlir::Value memory;
};

/// The result of a product, in `slices` parts that are still to be added up. Each block of a
/// cluster makes that many, and receives all the parts of its share of the rows.
class SumTile {
public:
  /// `columns` is a multiple of 16.
  SumTile(ThreadBlock &block, DType dtype, int64_t rows, int64_t columns, int64_t slices = 1);
  static int64_t bytesFor(DType dtype, int64_t rows, int64_t columns);

  void store(mlir::Value value, const Size &slice, const Size &row, const Size &column) const;
  /// `row` counts from the first of this block's share.
  mlir::Value load(const Size &row, const Size &column, int64_t width) const;

private:
  Size offsetOf(const Size &slice, const Size &row, const Size &column) const;

  ThreadBlock &block;
  DType dtype;
  int64_t ownRows, columns, slices;
  mlir::Value memory;
  /// The first of the slices that this block makes.
  Size firstSlice;
};

} // namespace kiln::cuda
