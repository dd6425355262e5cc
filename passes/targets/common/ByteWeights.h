// Weights that a model stores in `i8`, and widens and scales as it runs.
#pragma once

#include "dialects/kiln/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln {

/// Moves the scales of such weights to the results of their matmuls and convolutions, where each
/// column or channel has its own. The weights are then only cast, which a kernel can do itself.
void scaleProductsOfByteWeights(mlir::func::FuncOp function);

/// Whether `value` is a view of an `i8` tensor that has been cast to floats.
bool isWidenedBytes(mlir::Value value);

} // namespace kiln
