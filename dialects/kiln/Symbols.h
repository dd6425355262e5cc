// Where the symbols in sizes are used and defined.
#pragma once

#include "dialects/kiln/Ops.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

#include <set>
#include <string>

namespace kiln {

/// The symbols in the types and attributes of `op` and of everything inside it.
std::set<std::string> symbolsUsedIn(mlir::Operation *op);

/// The named sizes of a method's inputs, in order of first mention.
llvm::SmallVector<std::string> inputSymbolsOf(mlir::FunctionOpInterface method);

/// Checks that each symbol in a method is defined before it is used.
mlir::LogicalResult verifySymbolsAreDefined(mlir::FunctionOpInterface method);

} // namespace kiln
