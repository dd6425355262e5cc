// The import options that are recorded on the module, for later passes.
#pragma once

#include "lib/Import/ImportOptions.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

/// On the module: for each method that had a `--const`, a dictionary of them as they were typed.
inline constexpr llvm::StringLiteral kConstants = "kiln.constants";

/// The names that the methods' inputs give to sizes.
std::vector<std::string> namedSizes(mlir::ModuleOp module);

/// Records the default dtype, the constants and the bounds. A bound on a size that no input has is
/// an error.
llvm::Error recordOptions(mlir::ModuleOp module, const ImportOptions &options);

} // namespace kiln
