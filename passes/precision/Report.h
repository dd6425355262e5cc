#pragma once

#include "passes/precision/Plan.h"

namespace kiln::precision {

/// Emits a remark on what goes low, with a note for each reason that keeps ops in `f32`. Call it
/// before the plan is applied.
void report(const Plan &plan, mlir::ModuleOp module);

} // namespace kiln::precision
