// `f32` functions as branch-free code that vectorises. Each keeps NaN, is right at both
// infinities, and is within the stated error everywhere else.
#pragma once

#include "passes/targets/common/Number.h"

namespace kiln {

/// 2 units in the last place.
Number approximateExp(const Number &x);
/// The same in fewer steps, for an `x` that is not above 0. Results below 2e-38 are 0.
Number approximateExpOfNegative(const Number &x);
/// 4 units in the last place. Results below 2.1e-39 are 0.
Number approximateSigmoid(const Number &x);

/// 2 units in the last place, and exact at the powers of a `base` of 2 or 10.
Number approximateLog(const Number &x, double base);

/// 8 units in the last place, and never beyond ±1.
Number approximateErf(const Number &x);
Number approximateTanh(const Number &x);

} // namespace kiln
