// `--tune`: times other schedules on this machine, and keeps those that win.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <string>

namespace kiln {

struct TuningOptions {
  /// Zero for no tuning.
  double seconds = 0;
  /// A tensor file with the inputs to time, or empty to make some up.
  std::string inputs;
};

/// Sets the schedules of a module whose kernels are formed. `finish` uses up a copy of the module,
/// to write its artifact.
mlir::LogicalResult
tune(mlir::ModuleOp module, const TuningOptions &options,
     llvm::function_ref<mlir::LogicalResult(mlir::ModuleOp, llvm::StringRef path)> finish);

} // namespace kiln
