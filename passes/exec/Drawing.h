#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

/// Writes the methods of a fused module in Graphviz's language. Each dispatch is a box round the
/// ops of its kernel.
void draw(mlir::ModuleOp module, llvm::raw_ostream &out);

} // namespace kiln
