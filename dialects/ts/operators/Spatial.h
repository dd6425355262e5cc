// What convolution, pooling and resampling share.
#pragma once

#include "dialects/ts/expansion/Tensor.h"

namespace kiln::ts {

/// An option with a value per spatial dimension, which one value may stand for.
inline Ints perDimension(Ints values, int64_t dims, int64_t least, llvm::StringRef option) {
  if (values.size() == 1)
    values.assign(dims, values[0]);
  if (std::ssize(values) != dims)
    reject(option + " needs {0} values, not {1}", {dims, values.size()});
  if (llvm::any_of(values, [&](int64_t value) { return value < least; }))
    reject(option + " must be at least {0}", {least});
  return values;
}

/// Whether `input` has a batch dimension before its channels and its `dims` spatial ones.
inline bool isBatched(const Tensor &input, int64_t dims) {
  if (input.rank() != dims + 1 && input.rank() != dims + 2)
    reject("expected {0} or {1} dimensions, but got {2}", {dims + 1, dims + 2, input.rank()});
  return input.rank() == dims + 2;
}

/// The weight of a cubic convolution at a `distance` from 0 to 2, for the slope `a` at 1.
inline Tensor cubicWeight(const Tensor &distance, double a = -0.75) {
  Tensor near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  Tensor far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
  return where(le(distance, 1), near, far);
}

} // namespace kiln::ts
