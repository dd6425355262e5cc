// What the attention kernels share.
#pragma once

#include "passes/targets/cuda/SharedTile.h"

namespace kiln::cuda {

/// A schedule, with the op's sizes padded to what its products take.
struct HeadTiling {
  HeadTiling(AttentionOp op, int64_t queries, int64_t keys, int64_t warpsDown, int64_t splits = 1);
  HeadTiling(AttentionOp op, AttentionAttr schedule)
      : HeadTiling(op, schedule.getQueries(), schedule.getKeys(), schedule.getWarpsDown(),
                   schedule.getSplits()) {}

  int64_t warps() const { return std::max<int64_t>(warpsDown, 4); }
  int64_t warpsAcross() const { return warps() / warpsDown; }

  int64_t queries, keys, warpsDown, splits;
  DType dtype;
  int64_t depth, features;
  /// The tiles of keys, and of values, that shared memory holds at once.
  int64_t stages;
};

/// A block's queries, which are some of one head's.
class QueryBlock {
public:
  explicit QueryBlock(ThreadBlock &block);

  /// Of this head's matrix in the result, or in an operand.
  Placement placementIn(mlir::Value tensor, const Size &firstRow) const;
  Size firstKeyOf(const Size &tile) const { return (tile * tiling.splits + split) * tiling.keys; }
  /// The bias of the `number`th vector of keys. Beyond the last key or query, it is another's.
  mlir::Value biasAt(const Size &row, const Size &number, int64_t width);
  /// Whether the block looks ahead, so as to skip the tiles of keys that the bias hides.
  bool skipsTiles();
  /// Whether keys with no higher bias weigh nothing in a row that has a score of `largest`.
  static Number hides(const Number &bias, const Number &largest);
  /// The values of one of the two, by a condition that the whole block shares.
  Emitter::Values branch(mlir::Value condition, llvm::function_ref<Emitter::Values()> ifTrue,
                         llvm::function_ref<Emitter::Values()> ifFalse);
  /// What turns a row's weighted sums into its results.
  Number normalizer(const Number &totalWeight);

  ThreadBlock &block;
  Emitter &emitter;
  AttentionOp op;
  HeadTiling tiling;
  Size queryCount, keyCount;
  Index head;
  Size firstQuery;
  /// Its place among the blocks that take turns at the keys, and the tiles of them that it takes.
  Size split, tiles;
};

void emitFloatAttention(ThreadBlock &block);
void emitHalfAttention(ThreadBlock &block);

} // namespace kiln::cuda
