#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringMap.h"

namespace kiln {

/// The ops that compute one value from some inputs.
struct Subgraph {
  /// Each after those that it uses.
  llvm::SmallVector<mlir::Operation *> ops;
  llvm::SetVector<mlir::Value> inputs;
  llvm::DenseSet<mlir::OpOperand *> inputUses;
  mlir::Value result;

  /// Walks back from the op that defines `result`, up to the operands that `isInput` accepts.
  static Subgraph ending(mlir::Value result, llvm::function_ref<bool(mlir::OpOperand &)> isInput);
};

/// Copies subgraphs into private functions. Equal subgraphs share one.
class Outliner {
public:
  /// Each function gets the unit attribute `marker`.
  Outliner(mlir::ModuleOp module, llvm::StringRef marker) : symbols(module), marker(marker) {}

  mlir::func::FuncOp outline(const Subgraph &subgraph, llvm::StringRef baseName);

  /// Adds `op` to the module under a name that starts with `baseName` and is not yet taken.
  void insert(mlir::Operation *op, llvm::StringRef baseName);

private:
  mlir::SymbolTable symbols;
  llvm::StringRef marker;
  llvm::StringMap<mlir::func::FuncOp> functionsByText;
  llvm::StringMap<int> nameCounts;
};

} // namespace kiln
