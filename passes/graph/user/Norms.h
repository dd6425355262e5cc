// Kiln's own rewrites leave a norm as its author wrote it: one op, or a formula. These give a
// pattern the other spelling.
#pragma once

#include "mlir/IR/Block.h"

namespace kiln {

void spellOutNorms(mlir::Block &body);
void formNorms(mlir::Block &body);

} // namespace kiln
