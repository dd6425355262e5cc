// Scratch files for other programs to read.
#pragma once

#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

namespace kiln {

/// `cannot write 'PATH': REASON`.
llvm::Error writeError(const llvm::Twine &path, const llvm::Twine &reason);

/// On a full disk this gives an error that names the file, where LLVM's streams end the process.
llvm::Error writeFile(const llvm::Twine &path, llvm::StringRef contents);

} // namespace kiln
