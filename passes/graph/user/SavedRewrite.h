// A rewrite that `kiln.Rewrite` saved: a module of the `ts` dialect with two functions, `pattern`
// and `replacement`, whose arguments have the types of the examples. Its attribute is such as
//
//   kiln.rewrite = {version = 1, name = "gelu", file = "rules.py", line = 7, arguments = [
//       {any_rank = true, any_float = true, fixed_dims = [-1]}]}
//
// Later releases read this. A change that an older one would misread raises the version.
#pragma once

#include "passes/graph/user/UserRewrite.h"

#include "llvm/Support/MemoryBuffer.h"

namespace kiln {

/// Whether a file holds MLIR, and not PDLL.
bool isSavedIR(llvm::StringRef contents);

/// Failures are reported as diagnostics.
mlir::FailureOr<UserRewrites> readSavedRewrite(std::unique_ptr<llvm::MemoryBuffer> file,
                                               mlir::MLIRContext &context);

} // namespace kiln
