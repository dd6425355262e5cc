#pragma once

#include "dialects/exec/Ops.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringMap.h"

#include <unordered_map>

namespace kiln {

/// The ops that compute some values from some inputs.
struct Subgraph {
  /// Each after those that it uses.
  llvm::SmallVector<mlir::Operation *> ops;
  llvm::SetVector<mlir::Value> inputs;
  llvm::DenseSet<mlir::OpOperand *> inputUses;
  llvm::SmallVector<mlir::Value, 1> results;

  /// Walks back from the ops that define `results`, up to the operands that `isInput` accepts.
  static Subgraph ending(mlir::ValueRange results,
                         llvm::function_ref<bool(mlir::OpOperand &)> isInput);

  /// Copies the ops into a new block of `body`, and gives the copies of the results.
  llvm::SmallVector<mlir::Value> copyInto(mlir::Region &body) const;
};

/// Adds functions, programs and kernels to a module. Those of equal structure are added once.
class Outliner {
public:
  explicit Outliner(mlir::ModuleOp module) : symbols(module) {}

  /// Gives the op that the module has for `function`, which is not yet in one, and may be erased.
  template <typename Op>
  Op intern(Op function, llvm::StringRef baseName) {
    return mlir::cast<Op>(internOp(function, baseName));
  }

  /// Adds `op` to the module under a name that starts with `baseName` and is not yet taken.
  void insert(mlir::Operation *op, llvm::StringRef baseName);

  mlir::SymbolTable symbols;

private:
  mlir::Operation *internOp(mlir::Operation *function, llvm::StringRef baseName);

  std::unordered_multimap<size_t, mlir::Operation *> functionsByHash;
  llvm::StringMap<int> nameCounts;
};

/// A kernel with no body, no name and no module.
exec::KernelOp createKernel(mlir::Location location, bool prepares);

/// Derives a kernel's or a program's type, and a kernel's sizes, from its body.
void updateSignature(mlir::FunctionOpInterface function);

/// Keeps one of each set of weights that are made alike. Erases the weights that nothing reads, and
/// the functions, programs and kernels that nothing is left to call.
void removeSpareSymbols(mlir::ModuleOp module);

} // namespace kiln
