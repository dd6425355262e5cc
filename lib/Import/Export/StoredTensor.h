#pragma once

#include "dialects/kiln/DType.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <string>
#include <vector>

namespace kiln::pt2 {

/// A view of bytes in a file. Nothing says yet that it lies within them.
struct StoredTensor {
  /// Absent for a kind of tensor that Kiln cannot hold, which `description` then names.
  std::optional<DType> dtype;
  std::string description;
  llvm::StringRef storage;
  /// These count elements.
  int64_t offset = 0;
  std::vector<int64_t> shape, strides;
  /// Whether the above describe `view_as_real` of the tensor.
  bool isComplex = false;
};

/// `view_as_real` of a complex tensor, whose `dtype` is that of its parts already.
inline StoredTensor asPairs(StoredTensor tensor) {
  // What overflows becomes negative, which no sound file has.
  auto twice = [](uint64_t count) {
    return static_cast<int64_t>(llvm::SaturatingAdd(count, count));
  };
  tensor.offset = twice(tensor.offset);
  std::ranges::transform(tensor.strides, tensor.strides.begin(), twice);
  tensor.shape.push_back(2);
  tensor.strides.push_back(1);
  tensor.isComplex = true;
  return tensor;
}

} // namespace kiln::pt2
