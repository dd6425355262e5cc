#pragma once

#include "passes/exec/Outliner.h"

namespace kiln {

/// Decides which of a function's values are stored, and which kernels compute the rest. Gives each
/// kernel's ops in program order. Its first result's op is where the kernel runs.
///
/// The results of ops that are `apart` are read from memory, as are the bases of those `inPlace`.
llvm::SmallVector<Subgraph, 0> groupIntoKernels(mlir::FunctionOpInterface function,
                                                const llvm::DenseSet<mlir::Operation *> &apart,
                                                const llvm::DenseSet<mlir::Operation *> &inPlace);

/// Whether `op` costs nothing to compute again, and so joins every kernel that uses it.
bool isFree(mlir::Operation *op);

} // namespace kiln
