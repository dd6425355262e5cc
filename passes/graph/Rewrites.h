#pragma once

#include "dialects/kiln/Rewrite.h"

namespace kiln {

/// Applies the rewrites that take quantized operands to integer arithmetic.
void formIntegerOps(mlir::Operation *root);

/// Applies the rewrites of views, and removes repeated and unused ops.
void tidyViews(mlir::Operation *root);

} // namespace kiln
