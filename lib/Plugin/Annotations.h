// What a schema's alias annotations, such as `Tensor(a!)`, say of an operator.
#pragma once

#include "dialects/ts/expansion/Writers.h"

namespace kiln {

struct Annotations {
  /// Has no `writes` where no tensor is written to.
  ts::Writer writer;
  /// Whether a list or a dict is itself changed, as with `int[](a!)`.
  bool changesContainer = false;
  /// Whether a result that is not a written argument may share an argument's memory.
  bool returnsAlias = false;
};

/// `text` is a schema in PyTorch's notation.
Annotations annotationsOf(llvm::StringRef text);

} // namespace kiln
