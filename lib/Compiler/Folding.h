#pragma once

#include "lib/Compiler/Precision.h"

namespace kiln {

/// Computes what a graph of core ops makes of its parameters alone, and stores it as constants.
mlir::LogicalResult foldWeights(mlir::ModuleOp module, CompileForHost compileForHost);

} // namespace kiln
