// A size in IR is a number, or an expression in quotes.
#pragma once

#include "dialects/kiln/Size.h"

#include "mlir/IR/OpImplementation.h"

namespace kiln {

mlir::ParseResult parseSize(mlir::AsmParser &parser, Size &size);
void printSize(mlir::AsmPrinter &printer, const Size &size);

} // namespace kiln
