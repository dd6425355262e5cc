// Custom operators that `--extern` maps to C functions, and the libraries that `--kernels` names.
#pragma once

#include "lib/Runtime/Execution/ExternalKernels.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace kiln {

struct ExternOperator {
  std::string symbol;
  /// For each result, the argument whose type it has.
  std::vector<size_t> like;
};

/// Adds the operator of `SCHEMA = SYMBOL like ARG[, ARG...]`.
llvm::Error addExternOperator(llvm::StringRef declaration);
/// Null unless an operator of this name, such as `demo::scale.fast`, was added so.
const ExternOperator *findExternOperator(llvm::StringRef name);

/// Gives the compiler what it needs to prepare weights, and to verify, calibrate and tune.
llvm::Error supplyKernels(llvm::ArrayRef<std::string> libraries);
/// Empty if none were supplied.
const runtime::KernelSource &suppliedKernels();

} // namespace kiln
