#pragma once

#include "lib/Compiler/Backend.h"
#include "lib/Compiler/Variants.h"

namespace kiln {

/// Takes a module that code generation has been through to machine code, prepares its weights, and
/// writes the artifact. `variants` have their code already.
mlir::LogicalResult writeArtifact(mlir::ModuleOp module, const Backend &backend,
                                  llvm::StringRef path, Variants variants = {});

} // namespace kiln
