#pragma once

#include "passes/targets/common/KernelWriter.h"

namespace kiln {

/// Makes the writer for the kernels of the host programs in a new nested module.
using MakeKernelWriter = llvm::function_ref<std::unique_ptr<KernelWriter>(mlir::ModuleOp)>;

/// Turns the programs of a planned `module` into host code, and leaves what Program.h lists.
mlir::LogicalResult emitPrograms(mlir::ModuleOp module, MakeKernelWriter forMethods,
                                 MakeKernelWriter forPreparers);

/// Gives `to` the numbers of weights, states and sites that `from` has come to. If `to` is yet to
/// be emitted, its code keeps to them and adds its own, and it prepares no weights.
void handOnTables(mlir::ModuleOp from, mlir::ModuleOp to);

} // namespace kiln
