#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln::cuda {

/// Makes one matmul of those that multiply one tensor by several weights and have like epilogues.
/// A small matmul cannot occupy a GPU, and each launch costs microseconds.
void joinSiblings(mlir::func::FuncOp function);

} // namespace kiln::cuda
