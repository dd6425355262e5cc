// `kiln.pdll`: what a user's rewrites can call. docs/rewriting.md lists it.
#pragma once

#include "mlir/IR/PatternMatch.h"

#include <string>
#include <vector>

namespace kiln {

/// The text of `kiln.pdll`.
std::string pdllLibraryText();
/// What it defines.
std::vector<std::string> pdllLibraryNames();

/// Checks a call from PDL to native code against the library, since PDL's interpreter trusts it.
mlir::LogicalResult checkLibraryCall(mlir::Operation *call, llvm::StringRef name);

void registerLibrary(mlir::PDLPatternModule &patterns);

} // namespace kiln
