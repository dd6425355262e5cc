// Kiln's own rewrites leave a norm as its author wrote it: one op, or a formula. These give a
// pattern the other spelling.
#pragma once

#include "mlir/IR/Block.h"

namespace kiln {

void spellOutNorms(mlir::Block &body);
void formNorms(mlir::Block &body);

/// Offers each input and epsilon of which `result` is the norm, as one op or as a formula, and
/// gives true once one is accepted.
bool matchNorm(mlir::Value result, bool centered,
               llvm::function_ref<bool(mlir::Value, double)> accept);

} // namespace kiln
