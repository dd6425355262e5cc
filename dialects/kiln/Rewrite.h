// Steps that many rewrites share.
#pragma once

#include "dialects/kiln/Graph.h"

#include "mlir/IR/PatternMatch.h"

namespace kiln {

/// Repeats an elementwise op on other operands, which may have another shape.
mlir::Value repeatElementwise(Graph &graph, mlir::Operation *op, mlir::ValueRange operands);

/// The value of a `kiln.constant` of a float dtype.
std::optional<double> floatConstantOf(mlir::Value value);

/// The `kiln.map` of `function` that defines `value`, or null.
MapOp mapOf(mlir::Value value, Function function);

} // namespace kiln
