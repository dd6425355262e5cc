// Steps that several passes take in changing a graph.
#pragma once

#include "dialects/kiln/Graph.h"

namespace kiln {

/// Repeats an elementwise op on other operands, which may have another shape.
mlir::Value repeatElementwise(Graph &graph, mlir::Operation *op, mlir::ValueRange operands);

/// Builds what an attention takes the softmax of.
mlir::Value buildScores(Graph &graph, AttentionOp op);

void eraseUnusedOps(mlir::Operation *root);

} // namespace kiln
