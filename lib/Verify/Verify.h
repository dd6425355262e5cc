#pragma once

#include "lib/Compiler/Compiler.h"
#include "lib/Import/ImportOptions.h"

namespace kiln {

/// Compiles `module`, which was imported from `modelPath`, and writes the artifact to `path` only
/// if its results agree with LibTorch's. Otherwise names the first module that diverges.
mlir::LogicalResult compileAndVerify(mlir::ModuleOp module, llvm::StringRef modelPath,
                                     const ImportOptions &importOptions,
                                     const CompileOptions &options, llvm::StringRef path);

} // namespace kiln
