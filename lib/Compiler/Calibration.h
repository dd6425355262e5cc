#pragma once

#include "lib/Compiler/Precision.h"

namespace kiln {

/// Applies mixed precision, keeping as few ops in `f32` as the samples and the bound allow. The
/// reference is the same graph in its own dtypes.
mlir::LogicalResult calibrate(mlir::ModuleOp module, const PrecisionOptions &options,
                              CompileForHost compileForHost);

} // namespace kiln
