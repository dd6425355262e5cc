// Carries out a plan.
#pragma once

#include "passes/precision/Plan.h"

namespace kiln::precision {

/// Narrows the plan's ops, and records the format in the module. The plan is then out of date.
void apply(const Plan &plan, mlir::ModuleOp module);

/// Makes a plan, reports it if asked, and applies it. A module that has the format stays as it is.
mlir::LogicalResult narrow(mlir::ModuleOp module, const Settings &settings, bool reports);

/// For calibration: gives each method a last input, `i64[plan.leaders.size()]`, whose elements
/// choose between each leader's `f32` form (0) and its low one. Other ops stay in `f32`.
void applyWithSwitches(const Plan &plan, mlir::ModuleOp module);

} // namespace kiln::precision
