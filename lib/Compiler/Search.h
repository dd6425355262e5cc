// Finds few ops to keep in `f32`, by measuring.
#pragma once

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <vector>

namespace kiln {

class PrecisionSearch {
public:
  /// The error when the ops whose bits are set go low.
  using Measure = llvm::function_ref<double(const llvm::BitVector &low)>;

  /// Works out what each op costs, where that could matter to an error of `bound`.
  PrecisionSearch(unsigned count, double bound, Measure measure);

  /// The error that the op causes alone, or its share of a group's that is too small to matter.
  double costOf(unsigned op) const { return costs[op]; }
  /// Ops that can go low together with an error of at most `bound`. None, if nothing meets it.
  llvm::BitVector largestSetWithin(double bound) const;

private:
  void findCosts(unsigned first, unsigned last, double bound);

  Measure measure;
  std::vector<double> costs;
};

} // namespace kiln
