#pragma once

#include "mlir/IR/DialectRegistry.h"

namespace kiln {

/// MLIR's driver, made to know where text IR keeps its weights. Returns the exit status.
int runOptimizer(int argc, char **argv, mlir::DialectRegistry &registry);

} // namespace kiln
