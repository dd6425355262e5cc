// Where to look for the rest of a pattern, once a part of it is found.
#pragma once

#include "mlir/IR/Operation.h"
#include "llvm/ADT/SetVector.h"

namespace kiln {

/// `value`, and what it is computed from, nearest first. Only a pattern is small enough to need no
/// `limit`.
llvm::SetVector<mlir::Value> coneOf(mlir::Value value, size_t limit = SIZE_MAX);

/// The ops of `block` that are computed from `sources`, nearest first, as far as a pattern reaches.
llvm::SmallVector<mlir::Operation *> opsDownstreamOf(mlir::ValueRange sources, mlir::Block *block);

} // namespace kiln
