// What a reader finds in a file of tensors.
#pragma once

#include "lib/Runtime/Base/Mapping.h"
#include "lib/Runtime/Base/TensorView.h"

#include <map>

namespace kiln::runtime {

using Metadata = std::map<std::string, std::string>;

/// An entry whose dtype Kiln lacks, such as an array of strings. It is an error only if it is used.
struct ForeignTensor {
  std::string name;
  /// As the file spells it.
  std::string dtype;
};

struct FileContents {
  /// In the file's order. They point into the file, or into `copies`.
  std::vector<NamedTensor> tensors;
  std::vector<ForeignTensor> foreign;
  Metadata metadata;
  std::vector<Mapping> copies;
};

} // namespace kiln::runtime
