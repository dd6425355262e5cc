#pragma once

#include "lib/Compiler/Backend.h"

namespace kiln {

/// Takes a module that code generation has been through to machine code, prepares its weights, and
/// writes the artifact.
mlir::LogicalResult writeArtifact(mlir::ModuleOp module, const Backend &backend,
                                  llvm::StringRef path);

} // namespace kiln
