#pragma once

#include "lib/Import/TorchScript/Torch.h"

namespace kiln {

/// Reads the value of a `--const` as a value of `type`, if it is one.
std::optional<c10::IValue> parseLiteral(llvm::StringRef text, const c10::TypePtr &type);

} // namespace kiln
