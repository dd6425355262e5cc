// From `sm_90` on, a kernel starts while the one ahead of it still runs. It fetches its weights,
// which nothing writes, and waits before it touches any other memory.
#pragma once

#include "passes/targets/cuda/ThreadBlock.h"

namespace kiln::cuda {

/// The arguments of kernels for which every dispatch passes a weight.
llvm::DenseSet<mlir::Value> findWeightArguments(mlir::ModuleOp module);

/// Writes what comes first in a block whose other code has been written: the prefetch of weights,
/// and the wait, unless the kernel has placed that itself.
void emitOverlap(ThreadBlock &block);

} // namespace kiln::cuda
