#pragma once

#include "dialects/ts/expansion/Datum.h"

namespace kiln::ts {

/// As `callForGradient`, if `name` is that of a solver or a factorization, without `aten::` and its
/// overload. The results' derivatives are right up to `order`.
std::optional<Datum> callMatrixFunctionForGradient(llvm::StringRef name,
                                                   llvm::ArrayRef<Datum> arguments, int order);

} // namespace kiln::ts
