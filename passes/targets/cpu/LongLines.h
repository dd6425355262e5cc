#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln::cpu {

/// Cuts the long lines of reductions and scans into parts, where they are too few for the threads.
void cutLongLines(mlir::func::FuncOp function);

} // namespace kiln::cpu
