// The dtypes in which every back end combines many elements.
#pragma once

#include "dialects/kiln/Types.h"

namespace kiln {

/// For `terms` elements of `dtype` in a row. A long sum is kept in `f64`, so that its error does
/// not grow with its length.
inline DType accumulatorOf(Combiner combiner, DType dtype, const Size &terms) {
  constexpr int64_t kLongestSingleSum = 1024;
  bool isLong = terms.upperBound().value_or(INT64_MAX) > kLongestSingleSum;
  return combiner == Combiner::Sum && isFloat(dtype) && isLong ? DType::F64 : widened(dtype);
}

/// PyTorch keeps a scan's running value in the next wider float.
inline DType runningDTypeOf(DType dtype) {
  return dtype == DType::F32 ? DType::F64 : widened(dtype);
}

} // namespace kiln
