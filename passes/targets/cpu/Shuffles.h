// Moves data between the lanes of several vectors.
#pragma once

#include "passes/targets/common/Number.h"

namespace kiln::cpu {

/// Turns `n` vectors of `n` lanes from rows into columns.
Emitter::Values transpose(Emitter &emitter, Emitter::Values vectors);

/// Combines the lanes of each of `vectors`, and gives the results as the lanes of one. Both counts
/// are powers of two.
mlir::Value foldEach(Emitter &emitter, Emitter::Values vectors,
                     llvm::function_ref<Number(const Number &, const Number &)> combine);

} // namespace kiln::cpu
