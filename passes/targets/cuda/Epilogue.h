#pragma once

#include "passes/targets/cuda/SharedTile.h"

namespace kiln::cuda {

/// What the ops after the anchor read, other than its result and each other's.
llvm::SmallVector<mlir::Value> otherOperandsOf(const Kernel &kernel);

/// Gives a block's tile of sums to the ops that follow the kernel's anchor. A thread loads their
/// other operands for several vectors before it stores any, so that it waits for memory only once.
class Epilogue {
public:
  Epilogue(ThreadBlock &block, DType sumType, Placement placement, int64_t rows, int64_t columns);

  /// Loads those operands now, if registers can hold them all until `finish`.
  void loadEarly();
  void finish(const SumTile &sums);
  /// Stores the sums as they are, at the offset in `memory` that `offsetOf` gives for an index.
  void spill(const SumTile &sums, mlir::Value memory,
             llvm::function_ref<Size(const Index &)> offsetOf);

private:
  /// A thread's vector. Beyond the matrix, `index` is that of another.
  struct Piece {
    Size row, column, isInside;
    Index index;
    Lanes lanes;
    ElementEmitter elements;
  };
  using Pieces = std::vector<Piece>;

  Piece pieceAt(const Size &turn) const;
  Pieces load(const Size &firstTurn, int64_t count) const;
  void store(Pieces pieces, const SumTile &sums) const;

  ThreadBlock &block;
  DType sumType;
  Placement placement;
  int64_t rows, columns, width;
  /// The vectors of a turn are whole rows if they can be, so that a thread loads its bias once.
  int64_t stride, turns;
  llvm::SmallVector<mlir::Value> operands;
  Pieces early;
};

} // namespace kiln::cuda
