#pragma once

#include "passes/targets/common/KernelWriter.h"

namespace kiln {

/// Makes the writer for the kernels of the host programs in a new nested module.
using MakeKernelWriter = llvm::function_ref<std::unique_ptr<KernelWriter>(mlir::ModuleOp)>;

/// Turns the programs of a planned `module` into host code, and leaves what Program.h lists.
mlir::LogicalResult emitPrograms(mlir::ModuleOp module, MakeKernelWriter forMethods,
                                 MakeKernelWriter forPreparers);

} // namespace kiln
