// Which of a block's ops can run as one call of an accelerator, without a cycle.
#pragma once

#include "mlir/IR/Block.h"

namespace kiln {

enum class Placement : uint8_t {
  /// Kiln computes it.
  Host,
  /// It is in one region.
  Taken,
  /// Each region that uses it has a copy, and Kiln has one too if it needs that.
  Copied,
};

/// An op that is absent is the host's.
using Placements = llvm::DenseMap<mlir::Operation *, Placement>;

/// Gives the fewest regions that hold the taken ops of `block`, and reorders it so that the ops of
/// each are next to each other.
llvm::SmallVector<llvm::SmallVector<mlir::Operation *>> formRegions(mlir::Block &block,
                                                                    const Placements &placements);

} // namespace kiln
