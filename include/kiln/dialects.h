// Kiln's dialects: the ops of `kiln` and of `ts`, and `kiln::Graph`, which builds the former.
#pragma once

#include "dialects/kiln/Graph.h"
#include "dialects/ts/Ops.h"

namespace kiln {

/// Adds the dialects that Kiln's saved IR uses.
void registerDialects(mlir::DialectRegistry &registry);

} // namespace kiln
