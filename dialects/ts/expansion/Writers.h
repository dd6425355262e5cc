// Added operators whose schemas say that they write to their arguments.
#pragma once

#include "dialects/ts/expansion/Operator.h"

namespace kiln::ts {

/// Type inference replaces a call of such an operator with a call of `functionalName`, and a write
/// to each argument.
struct Writer {
  struct Write {
    size_t argument;
    /// Where its new value is among the values that the definition returns.
    size_t value;
    /// Whether the argument is a list of tensors.
    bool isList;
  };

  /// Returns a tuple of `valueCount` values: the operator's results, and then the new value of each
  /// written argument that is not one of them.
  std::string functionalName;
  size_t resultCount = 0;
  size_t valueCount = 0;
  llvm::SmallVector<Write> writes;
};

/// By the operator's name. Add to it before compiling starts.
llvm::StringMap<Writer> &writers();

/// Enters `name` in `writers()`, and its functional form in the operator table.
Operator &defineWriter(llvm::StringRef name, Writer writer, Promotion promotion,
                       Definition definition);

} // namespace kiln::ts
