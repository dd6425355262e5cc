// The JSON of `--save-schedules` and `--schedules`. Both take a module whose kernels are formed.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

/// Each method's kernel, with the schedule that it has or would get, and its other legal ones.
std::string printSchedules(mlir::ModuleOp module);

/// Gives their schedules to the kernels that the file names.
mlir::LogicalResult applySchedules(mlir::ModuleOp module, llvm::StringRef path);

} // namespace kiln
