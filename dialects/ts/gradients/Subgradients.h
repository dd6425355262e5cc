#pragma once

#include "dialects/ts/expansion/Datum.h"

namespace kiln::ts {

/// As `callOperator`, for results that serve only to be differentiated. Where PyTorch's gradient is
/// not that of the operator's definition, as at a kink, their values may be others.
Datum callForGradient(llvm::StringRef name, llvm::ArrayRef<Datum> arguments);

} // namespace kiln::ts
