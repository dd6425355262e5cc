// An input's size that follows from named ones, such as `past + seq` or `2*h*w + 1`.
#pragma once

#include "lib/Runtime/Base/TensorView.h"

namespace kiln::runtime {

/// Whether a size is a sum or a product, and not a number or a lone name.
bool isComputed(const manifest::DimT &dim);

/// The size where the method's named sizes have `values`. Nothing if it overflows, or is no sum of
/// products of those names and numbers.
std::optional<int64_t> evaluateSize(const manifest::DimT &dim, const manifest::MethodT &method,
                                    std::span<const int64_t> values);

} // namespace kiln::runtime
