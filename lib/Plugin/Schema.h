// An operator's schema, in PyTorch's notation. LibTorch parses it too, but is not always there.
#pragma once

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

namespace kiln {

/// It points into the text that it was read from.
struct Schema {
  struct Formal {
    /// Such as `Tensor(a!) self`. A result need not have a name.
    llvm::StringRef declaration;
    /// Empty if there is none.
    llvm::StringRef defaultValue;

    llvm::StringRef type() const { return declaration.rsplit(' ').first.rtrim(); }
    llvm::StringRef name() const { return declaration.rsplit(' ').second; }
  };

  explicit Schema(llvm::StringRef text);
  /// Such as `aten::add.Tensor`.
  static llvm::StringRef nameIn(llvm::StringRef text) { return text.split('(').first.trim(); }

  llvm::SmallVector<Formal> arguments, results;
};

} // namespace kiln
