// From the kernels that `--kiln-to-cuda` leaves to what a GPU, or the simulator, loads.
#pragma once

#include "lib/Runtime/Manifest_generated.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

void registerGpuTranslations(mlir::DialectRegistry &registry);

/// The optimised LLVM IR that both the NVPTX back end and the simulator start from.
mlir::FailureOr<std::string> generateGpuIr(mlir::ModuleOp module);

mlir::FailureOr<std::string> generatePtx(mlir::ModuleOp module);

/// Null on failure.
std::unique_ptr<manifest::GpuT> packageGpuCode(mlir::ModuleOp module);

} // namespace kiln
