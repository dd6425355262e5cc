#pragma once

#include "dialects/kiln/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln {

/// Gives the op's result from its input, both channels-last.
using LowerConv = llvm::function_ref<mlir::Value(Graph &, ConvOp, mlir::Value input)>;

/// Lowers the convolutions channels-last, and keeps that order through the ops that follow them,
/// so that data is not transposed between one and the next.
void lowerConvolutions(mlir::func::FuncOp function, LowerConv lower);

} // namespace kiln
