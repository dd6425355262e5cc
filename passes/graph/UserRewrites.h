#pragma once

#include "passes/graph/PdllFile.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

/// Applies `rewrites` until none matches; where several do, the first. Each result is checked
/// before it replaces anything. Warns of a rewrite that never matched.
mlir::LogicalResult applyUserRewrites(mlir::ModuleOp module, llvm::ArrayRef<UserRewrite> rewrites,
                                      bool trace);

} // namespace kiln
