#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/DenseSet.h"

namespace kiln {

/// Every value of a module, in the order of its text. An index into these names one.
llvm::SmallVector<mlir::Value> valuesOf(mlir::ModuleOp module);

/// The results of core ops that depend on no input, state or named size.
llvm::DenseSet<mlir::Value> foldableValuesOf(mlir::ModuleOp module);

} // namespace kiln
