// The operators that see how PyTorch lays a tensor out in memory.
#pragma once

#include "passes/frontend/Aliases.h"
#include "passes/frontend/inference/Evaluator.h"

namespace kiln::ts {

class Layouts {
public:
  /// `entry` is the block that `evaluator` writes a method into.
  Layouts(Evaluator &evaluator, mlir::Block &entry, mlir::ModuleOp module)
      : evaluator(evaluator), entry(entry), module(module) {}

  static bool answers(llvm::StringRef callee);
  /// Nothing if the operator's own definition is to run, as it does for a whole, contiguous tensor.
  std::optional<Datum> call(llvm::StringRef callee, llvm::ArrayRef<Datum> arguments);

private:
  /// The tensor that `given` now is, if it is one, and `aliases` can follow it.
  mlir::Value analyzed(const Datum &given);
  std::optional<Datum> viewOfStorage(llvm::StringRef callee, mlir::Value tensor,
                                     std::vector<Datum> arguments);

  Evaluator &evaluator;
  mlir::Block &entry;
  mlir::ModuleOp module;
  Aliases aliases;
};

} // namespace kiln::ts
