#pragma once

#include "passes/cpu/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln::cpu {

/// Lowers the convolutions channels-last, and keeps that order through the ops that follow them,
/// so that data is not transposed between one and the next.
void lowerConvolutions(mlir::func::FuncOp function, const Target &target);

} // namespace kiln::cpu
