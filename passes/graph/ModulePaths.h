#pragma once

#include "llvm/ADT/StringExtras.h"

namespace kiln {

/// How many parts `pattern` has, if it names `path` or a module above it; else 0. A `*` is any
/// part.
inline int matchedParts(llvm::StringRef pattern, llvm::StringRef path) {
  int parts = 0;
  for (llvm::StringRef wanted : llvm::split(pattern, '.')) {
    auto [part, rest] = path.split('.');
    if (part.empty() || (wanted != "*" && wanted != part))
      return 0;
    path = rest;
    ++parts;
  }
  return parts;
}

} // namespace kiln
