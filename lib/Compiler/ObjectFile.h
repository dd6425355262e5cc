#pragma once

#include "mlir/IR/MLIRContext.h"

namespace kiln {

/// Writes an ELF object that holds the artifact at `artifactPath` as the constants `NAME_kiln` and
/// `NAME_kiln_size`. In `name`, what C does not allow becomes `_`.
mlir::LogicalResult writeObjectFile(llvm::StringRef artifactPath, llvm::StringRef name,
                                    llvm::StringRef path, mlir::MLIRContext &context);

} // namespace kiln
