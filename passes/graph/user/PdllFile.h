// Reads a user's rewrites from a PDLL file.
#pragma once

#include "passes/graph/user/UserRewrite.h"

#include "llvm/Support/MemoryBuffer.h"

namespace kiln {

/// Failures are reported as diagnostics.
mlir::FailureOr<UserRewrites> readPdll(const llvm::MemoryBuffer &file, mlir::MLIRContext &context);

} // namespace kiln
