#pragma once

#include "lib/Runtime/Manifest_generated.h"
#include "passes/cpu/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

/// Describes a module that code generation has been through, prepares its weights, and writes the
/// artifact. `gpu` is null in one for a CPU.
mlir::LogicalResult writeArtifact(mlir::ModuleOp module, const cpu::Target &target,
                                  llvm::StringRef code, llvm::StringRef prepareCode,
                                  std::unique_ptr<manifest::GpuT> gpu, llvm::StringRef path);

} // namespace kiln
