// The most that a model may ask for. docs/inputs-and-weights.md states these.
#pragma once

#include "dialects/kiln/Size.h"

#include "llvm/Support/MathExtras.h"

namespace kiln::ts {

/// Of calls, branches and loops.
inline constexpr size_t kDeepestNesting = 400;
/// In a list or a string that an operator makes.
inline constexpr int64_t kMostItems = int64_t{1} << 20;

/// The limit that a tensor of this shape is above, such as "64 dimensions"; or nothing.
inline std::optional<std::string> limitExceededBy(llvm::ArrayRef<Size> shape) {
  constexpr size_t kMostDimensions = 64;
  // Far above what fits in memory, and low enough that byte counts cannot overflow.
  constexpr int kElementBits = 48;
  if (shape.size() > kMostDimensions)
    return std::to_string(kMostDimensions) + " dimensions";
  uint64_t elements = 1;
  for (const Size &size : shape)
    elements = llvm::SaturatingMultiply<uint64_t>(
        elements, std::max<int64_t>(size.constant().value_or(1), 1));
  if (elements > uint64_t{1} << kElementBits)
    return "2^" + std::to_string(kElementBits) + " elements";
  return std::nullopt;
}

} // namespace kiln::ts
