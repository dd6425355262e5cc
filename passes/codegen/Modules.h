#pragma once

#include "passes/codegen/KernelWriter.h"

namespace kiln {

/// Makes the writer for the host programs in a new nested module.
using MakeKernelWriter = llvm::function_ref<std::unique_ptr<KernelWriter>(mlir::ModuleOp)>;

/// Turns the planned functions of `module` into host programs, and leaves what Program.h lists.
/// `pass` is named in errors.
mlir::LogicalResult emitPrograms(mlir::ModuleOp module, llvm::StringRef pass,
                                 MakeKernelWriter forMethods, MakeKernelWriter forPreparers);

} // namespace kiln
