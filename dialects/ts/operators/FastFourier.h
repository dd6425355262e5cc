// Discrete Fourier transforms along the last dimension, of any length, in n log n time. They take
// `f32` or `f64`, and do not scale their results.
#pragma once

#include "dialects/ts/expansion/Complex.h"

namespace kiln::ts {

/// The parts have one shape.
Complex forwardTransform(const Complex &signal);
/// The first `count` bins.
Complex forwardTransform(const Tensor &signal, const Size &count);
/// The real signal of `length` elements, from its first `length / 2 + 1` bins.
Tensor inverseTransform(const Complex &bins, const Size &length);

inline Complex inverseTransform(const Complex &bins) {
  return conjugate(forwardTransform(conjugate(bins)));
}

} // namespace kiln::ts
