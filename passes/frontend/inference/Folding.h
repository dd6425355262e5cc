#pragma once

#include "dialects/ts/expansion/Scalar.h"

namespace kiln::ts {

/// The value of a 0-dim core tensor, where it follows from constants, sizes and what `known` says
/// of the block's arguments. A trace does arithmetic on sizes in such tensors.
std::optional<Scalar> foldScalar(mlir::Value tensor,
                                 llvm::function_ref<std::optional<Scalar>(mlir::Value)> known);

} // namespace kiln::ts
