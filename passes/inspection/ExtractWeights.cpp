#include "dialects/kiln/Graph.h"
#include "passes/exec/Outliner.h"
#include "passes/graph/Passes.h"
#include "passes/inspection/Passes.h"
#include "passes/inspection/Values.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_EXTRACTWEIGHTSPASS
#include "passes/inspection/Passes.h.inc"

namespace {

func::FuncOp methodReturning(ValueRange values, Location location) {
  OpBuilder builder(location.getContext());
  auto method = func::FuncOp::create(location, "fold", builder.getFunctionType({}, {}));
  SmallVector<Value> results =
      Subgraph::ending(values, [](OpOperand &) { return false; }).copyInto(method.getBody());
  builder.setInsertionPointToEnd(&method.front());
  for (Value &result : results)
    if (dtypeOf(result) == DType::BF16)
      result = Graph(builder, location).cast(result, DType::F32);
  func::ReturnOp::create(builder, location, results);
  updateSignature(method);
  return method;
}

struct ExtractWeightsPass : impl::ExtractWeightsPassBase<ExtractWeightsPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(requireGraph(module, getArgument())))
      return signalPassFailure();
    SmallVector<Value> all = valuesOf(module), wanted;
    DenseSet<Value> foldable = foldableValuesOf(module);
    for (unsigned number : numbers) {
      if (number >= all.size() || !foldable.contains(all[number])) {
        module.emitError() << "value " << number << " is not one that needs no input";
        return signalPassFailure();
      }
      wanted.push_back(all[number]);
    }
    func::FuncOp method = methodReturning(wanted, module.getLoc());
    for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
      if (!isa<ParamOp>(op))
        op.erase();
    SymbolTable(module).insert(method);
  }
};

} // namespace
} // namespace kiln
