#include "passes/inspection/Values.h"

#include "dialects/kiln/Symbols.h"

using namespace mlir;

namespace kiln {

SmallVector<Value> valuesOf(ModuleOp module) {
  SmallVector<Value> values;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    llvm::append_range(values, op->getResults());
    for (Region &region : op->getRegions())
      for (Block &block : region)
        llvm::append_range(values, block.getArguments());
  });
  return values;
}

DenseSet<Value> foldableValuesOf(ModuleOp module) {
  DenseSet<Value> foldable;
  module.walk([&](TensorOpInterface op) {
    if (llvm::all_of(op->getOperands(), [&](Value value) { return foldable.contains(value); }) &&
        isPure(op) && symbolsUsedIn(op).empty())
      foldable.insert_range(op->getResults());
  });
  return foldable;
}

} // namespace kiln
