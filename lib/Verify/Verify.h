#pragma once

#include "lib/Compiler/Compiler.h"
#include "lib/Import/ImportOptions.h"

namespace kiln {

/// Compiles `module`, which was loaded from `modelPath`, and writes the artifact to `path` only if
/// its results agree with LibTorch's. Otherwise names the first module that diverges. IR is
/// compared with `original`, or if that is empty with the file that it was imported from.
mlir::LogicalResult compileAndVerify(mlir::ModuleOp module, llvm::StringRef modelPath,
                                     llvm::StringRef original, const ImportOptions &importOptions,
                                     const CompileOptions &options, llvm::StringRef path);

} // namespace kiln
