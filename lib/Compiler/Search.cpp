#include "lib/Compiler/Search.h"

#include <cmath>

namespace kiln {

PrecisionSearch::PrecisionSearch(unsigned count, double bound, Measure measure)
    : measure(measure), costs(count) {
  if (count > 0)
    findCosts(0, count, bound);
}

/// Independent rounding errors add in squares, which gives each group its allowance.
void PrecisionSearch::findCosts(unsigned first, unsigned last, double bound) {
  llvm::BitVector low(costs.size());
  double error = measure(low.set(first, last));
  double members = last - first;
  if (members == 1 || error <= bound * std::sqrt(members / low.size())) {
    std::fill(costs.begin() + first, costs.begin() + last, error / std::sqrt(members));
    return;
  }
  unsigned middle = (first + last) / 2;
  findCosts(first, middle, bound);
  findCosts(middle, last, bound);
}

llvm::BitVector PrecisionSearch::largestSetWithin(double bound) const {
  auto order = llvm::to_vector(llvm::seq<unsigned>(costs.size()));
  llvm::sort(order,
             [&](unsigned a, unsigned b) { return std::tie(costs[a], a) < std::tie(costs[b], b); });
  auto cheapest = [&](size_t count) {
    llvm::BitVector low(costs.size());
    for (unsigned op : llvm::ArrayRef(order).take_front(count))
      low.set(op);
    return low;
  };

  size_t meets = 0;
  for (size_t fails = order.size() + 1; meets + 1 < fails;) {
    size_t middle = (meets + fails) / 2;
    (measure(cheapest(middle)) <= bound ? meets : fails) = middle;
  }
  // Errors can fall on different outputs, so a dearer op may still fit.
  llvm::BitVector low = cheapest(meets);
  for (unsigned op : llvm::drop_begin(order, std::min(meets + 1, order.size())))
    if (costs[op] <= bound && measure(low.set(op)) > bound)
      low.reset(op);
  return low;
}

} // namespace kiln
