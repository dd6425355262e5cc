#pragma once

#include "passes/cpu/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

/// Describes a module that code generation has been through, prepares its weights, and writes the
/// artifact.
mlir::LogicalResult writeArtifact(mlir::ModuleOp module, const cpu::Target &target,
                                  llvm::StringRef code, llvm::StringRef prepareCode,
                                  llvm::StringRef path);

} // namespace kiln
