// The parts of `--describe` that do not depend on the kind of file.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

void listUnsupportedOperators(mlir::ModuleOp module, llvm::raw_ostream &out);

/// `flags` is empty, or starts with a space.
void suggestCommand(llvm::StringRef path, llvm::StringRef flags, llvm::raw_ostream &out);

} // namespace kiln
