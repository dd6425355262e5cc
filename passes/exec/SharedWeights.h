#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace kiln::exec {

/// Takes planned modules that were made from one graph. Afterwards a weight that several of them
/// prepare alike has the same name in each, and `home` has every weight that any of them reads.
void shareWeights(mlir::ModuleOp home, llvm::ArrayRef<mlir::ModuleOp> others);

} // namespace kiln::exec
