#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

/// Writes the public functions of a graph of core ops in Graphviz's language. Each kernel launch
/// is a box round the ops that were fused into it.
void draw(mlir::ModuleOp module, llvm::raw_ostream &out);

} // namespace kiln
