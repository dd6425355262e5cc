// The model that IR was imported from, and how it was imported.
#pragma once

#include "lib/Compiler/Precision.h"
#include "lib/Import/ImportOptions.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln::verify {

/// Whether LibTorch can run it, as it cannot IR.
bool isModelFile(llvm::StringRef path);

/// The file that the module's location names. Throws unless that is a model.
std::string findOriginal(mlir::ModuleOp module);

/// What the module was narrowed to, with that format's usual bound.
PrecisionOptions precisionOf(mlir::ModuleOp module);

/// Options that bind the original's arguments as the methods of `module`, at any stage, take them.
ImportOptions importOptionsOf(mlir::ModuleOp module);

} // namespace kiln::verify
