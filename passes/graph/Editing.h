// Steps that several passes take in changing a graph.
#pragma once

#include "dialects/kiln/Rewrite.h"

namespace kiln {

void eraseUnusedOps(mlir::Operation *root);

} // namespace kiln
