// Where the symbols in sizes are used and defined.
#pragma once

#include "dialects/kiln/Ops.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

#include <set>
#include <string>

namespace kiln {

/// The symbols in the types and attributes of `op` and of everything inside it.
std::set<std::string> symbolsUsedIn(mlir::Operation *op);

/// The named sizes of a method's inputs, in the order in which they first stand alone.
llvm::SmallVector<std::string> inputSymbolsOf(mlir::FunctionOpInterface method);

/// What is wrong with these as all the sizes of a method's inputs, if anything. Each must be a sum
/// or product of numbers, and of names that also stand alone.
std::optional<std::string> whyNotInputSizes(llvm::ArrayRef<Size> sizes);

/// Checks that each symbol in a method is defined before it is used.
mlir::LogicalResult verifySymbolsAreDefined(mlir::FunctionOpInterface method);

} // namespace kiln
