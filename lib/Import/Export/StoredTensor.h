#pragma once

#include "dialects/kiln/DType.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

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
};

} // namespace kiln::pt2
