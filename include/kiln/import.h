// Kiln's importer. Only this header's library needs LibTorch.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace kiln {

/// Reads the `forward` method of a TorchScript file into the `ts` dialect. Each of `inputs` is as
/// for `--input`, such as "ids:batch,128:i64". On failure, reports a diagnostic and gives null.
mlir::OwningOpRef<mlir::ModuleOp> importTorchScript(llvm::StringRef path,
                                                    llvm::ArrayRef<std::string> inputs,
                                                    mlir::MLIRContext &context);

} // namespace kiln
