// Which of a model's results depend on random numbers, and so cannot equal LibTorch's.
#pragma once

#include "lib/Verify/Example.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace kiln::verify {

class RandomResults {
public:
  RandomResults() = default;
  /// `module` is as it was imported.
  explicit RandomResults(mlir::ModuleOp module);

  /// `result` counts the outputs, and then the inputs.
  bool has(const manifest::MethodT &method, size_t result) const;
  /// Leaves only the dtype of each random result whose shapes agree, as far as they can.
  void excuse(const manifest::MethodT &method, llvm::ArrayRef<size_t> sources, Tensors &actual,
              Tensors &expected) const;

private:
  /// For each method and each of its random results, whether its shape is random too.
  llvm::StringMap<llvm::DenseMap<size_t, bool>> results;
};

} // namespace kiln::verify
