// The scale that `kiln.quantize_rows` gives a row, on every target.
#pragma once

#include "dialects/kiln/Ops.h"
#include "passes/targets/common/Number.h"

#include <cmath>

namespace kiln {

struct RowScale {
  /// The op's result, and what turns an element into steps.
  Number stored, factor;
};

/// The elements have been divided by the size of a block, and then rotated by sums and differences.
inline RowScale rowScaleOf(const Number &largestMagnitude, QuantizeRowsOp op) {
  // Below this, the factor would overflow.
  constexpr double kLeast = 0x1p-120;
  constexpr auto kSteps = static_cast<double>(QuantizeRowsOp::kMostSteps);
  Number range =
      (largestMagnitude < kLeast).select(largestMagnitude.like(kLeast), largestMagnitude);
  Number scale = range * (std::sqrt(op.getBlock()) / kSteps) + largestMagnitude * 0;
  return {largestMagnitude.equals(0).select(largestMagnitude, scale), range.like(kSteps) / range};
}

} // namespace kiln
