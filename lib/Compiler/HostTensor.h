// Tensors that the compiler holds, and the measure of their error.
#pragma once

#include "lib/Runtime/Base/TensorView.h"

namespace kiln {

/// A dense tensor that owns its elements.
struct HostTensor {
  manifest::DType dtype;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;

  static HostTensor copyOf(const runtime::TensorView &view);
  size_t size() const { return bytes.size() / runtime::dtypeSize(dtype); }
  /// Such as `f32[1, 128]`.
  std::string type() const { return runtime::formatType(dtype, shape); }
  bool isFloat() const { return dtype >= manifest::DType::F16; }
  double operator[](size_t index) const;
  /// For a float dtype.
  void set(size_t index, double value);
  /// That of the largest finite element.
  double magnitude() const;
};

/// The largest absolute difference over the largest finite magnitude in `expected`, or over
/// `leastScale` if that is more. It is infinite where the shapes differ, or where only one of the
/// two has a NaN or an infinity.
double scaledError(const HostTensor &actual, const HostTensor &expected, double leastScale = 0);

/// The norm of the difference over that of `expected`, where that is finite. The shapes are equal.
double rmsError(const HostTensor &actual, const HostTensor &expected, double leastScale = 0);

/// To two digits.
std::string formatError(double error);

} // namespace kiln
