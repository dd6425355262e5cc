// Whose code a Python file is. A location names the user's own line where it can.
#pragma once

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

namespace kiln {

inline bool isInTorch(llvm::StringRef file) {
  std::string path = file.str();
  llvm::replace(path, '\\', '/');
  return llvm::StringRef(path).contains("-packages/torch/") ||
         llvm::StringRef(path).contains("/torch/nn/");
}

/// `kiln.compile` calls the model from the package's private modules.
inline bool isInKiln(llvm::StringRef file) { return file.rsplit("/_").first.ends_with("/kiln"); }

} // namespace kiln
