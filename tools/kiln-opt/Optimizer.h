#pragma once

#include "mlir/IR/DialectRegistry.h"

namespace kiln {

/// MLIR's driver, made to know where text IR keeps its weights. Call it once the command line
/// is parsed. Returns the exit status.
int runOptimizer(const std::string &inputPath, const std::string &outputPath,
                 mlir::DialectRegistry &registry);

} // namespace kiln
