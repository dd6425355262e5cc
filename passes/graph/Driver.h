// The one driver of graph rewrites: Kiln's own, and a user's.
#pragma once

#include "mlir/Rewrite/FrozenRewritePatternSet.h"

namespace kiln {

/// Applies `patterns` from the inputs to the outputs until none matches, and then merges repeated
/// ops. With `trace`, each use emits a remark.
void applyRewrites(mlir::Operation *root, const mlir::FrozenRewritePatternSet &patterns,
                   bool trace = false);

/// The same, but only at the ops that are there at the start. Gives whether anything changed.
bool sweepRewrites(mlir::Operation *root, const mlir::FrozenRewritePatternSet &patterns,
                   bool trace);

} // namespace kiln
