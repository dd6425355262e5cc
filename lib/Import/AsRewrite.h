// The importer's part in saving a `kiln.Rewrite`. passes/graph/user/SavedRewrite.h has the format.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

inline constexpr llvm::StringLiteral kRewriteAttribute = "kiln.rewrite";

/// Gives the module `description`, the text of a dictionary, as that attribute. Its parameters
/// become constants inside the IR, so that a rewrite is one file. Failures are reported.
mlir::LogicalResult markAsRewrite(mlir::ModuleOp module, llvm::StringRef description);

} // namespace kiln
