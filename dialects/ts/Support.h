#pragma once

#include "llvm/ADT/StringRef.h"

namespace kiln::ts {

/// On a `kiln.param`: PyTorch does not hold it contiguously, so `reshape` may copy it.
inline constexpr llvm::StringLiteral kStrided = "ts.strided";

/// Whether the operator table has `operatorName`, such as `aten::add_.Tensor`.
bool isSupported(llvm::StringRef operatorName);

} // namespace kiln::ts
