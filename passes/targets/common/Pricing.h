// What the targets share in listing and pricing schedules.
#pragma once

#include "dialects/exec/Kernel.h"

namespace kiln {

using exec::Candidates;
using Price = std::function<double()>;

inline Price priceOf(double price) {
  return [price] { return price; };
}

/// Works a price out once, for all the candidates that share it.
Price shared(Price price);

/// How many doublings lie between `value` and the one that a rule of thumb prefers.
double doublingsFrom(int64_t preferred, int64_t value);

/// How many of the reads for element `index` of `values` are neither one element nor neighbours, if
/// vectors of `width` run along the symbol `position`. A branch on such an index counts too.
int64_t countGathers(mlir::ValueRange values, const Index &index, const Size &position,
                     int64_t width);

} // namespace kiln
