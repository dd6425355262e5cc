#pragma once

#include "llvm/ADT/StringRef.h"

namespace kiln::ts {

/// Whether the operator table has `operatorName`, such as `aten::add_.Tensor`.
bool isSupported(llvm::StringRef operatorName);

} // namespace kiln::ts
