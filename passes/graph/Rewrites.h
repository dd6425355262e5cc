#pragma once

#include "dialects/kiln/Rewrite.h"

namespace kiln {

std::vector<Rewrite> contractionRewrites();

/// Applies the rewrites of views, and removes repeated and unused ops.
void tidyViews(mlir::Operation *root);

} // namespace kiln
