// The accelerators that plugins added.
#pragma once

#include "kiln/accelerator.h"

namespace kiln {

llvm::ArrayRef<Accelerator> accelerators();

/// Runs `work`, which is the plugin's code. Fails if that throws, or reports an error.
mlir::LogicalResult askAccelerator(const Accelerator &accelerator, mlir::Operation *about,
                                   llvm::function_ref<void()> work);

} // namespace kiln
