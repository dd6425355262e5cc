// Gives each run of a random operator numbers of its own.
#pragma once

#include "passes/frontend/inference/Evaluator.h"

namespace kiln::ts {

/// Declares the state that holds the random key, if a method reads it.
void declareRandomKey(mlir::ModuleOp module);

} // namespace kiln::ts
