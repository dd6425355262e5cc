// Linalg has no memory that lasts, so every method takes each state and returns its next value.
#pragma once

#include "dialects/kiln/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln::linalg {

struct State {
  mlir::StringAttr name;
  mlir::Location location;
  ParamOp initial;
  /// Only a size that never changes is fixed.
  mlir::RankedTensorType type;
};

llvm::SmallVector<State> statesOf(mlir::ModuleOp module, mlir::SymbolTable &symbols);

/// Kiln's runtime renews the key for each call. Here a method that reads it leaves the next one.
void advanceRandomKey(mlir::func::FuncOp method);

/// Adds a function of core ops that gives each state's first value.
mlir::func::FuncOp addInitialState(llvm::ArrayRef<State> states, mlir::SymbolTable &symbols);
/// Once that is lowered, gives its results the types and names that the methods take.
void matchStates(mlir::func::FuncOp initial, llvm::ArrayRef<State> states);

} // namespace kiln::linalg
