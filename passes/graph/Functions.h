// Functions and calls in a graph.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

bool hasCalls(mlir::ModuleOp module);

/// Replaces each call by its function's body, but for those of an accelerator's regions, and erases
/// the private functions that nothing is left to use.
mlir::LogicalResult inlineCalls(mlir::ModuleOp module);

/// As `requireGraph`, for a pass that takes neither calls nor a plugin's ops. It inlines the calls.
mlir::LogicalResult flattenGraph(mlir::ModuleOp module, llvm::StringRef pass);

} // namespace kiln
