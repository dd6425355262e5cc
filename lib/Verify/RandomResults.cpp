#include "lib/Verify/RandomResults.h"

#include "dialects/kiln/Signature.h"
#include "dialects/kiln/Symbols.h"
#include "dialects/ts/Ops.h"
#include "dialects/ts/operators/RandomStream.h"
#include "lib/Runtime/Base/RandomKeys.h"
#include "passes/frontend/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace kiln::verify {
namespace {

/// The tensors, symbols and states that random numbers reach.
class Reach {
public:
  explicit Reach(ModuleOp module) {
    states.insert(runtime::kRandomKeyState);
    for (size_t known = 0; known != count();) {
      known = count();
      module.walk<WalkOrder::PreOrder>([&](Operation *op) { visit(op); });
    }
  }

  DenseSet<Value> tensors;
  llvm::StringSet<> symbols, states;

  bool usesSymbols(Operation *op) const {
    return !symbols.empty() && llvm::any_of(symbolsUsedIn(op), [&](const std::string &name) {
      return symbols.contains(name);
    });
  }

private:
  size_t count() const { return tensors.size() + symbols.size() + states.size(); }

  void visit(Operation *op) {
    auto read = dyn_cast<ReadStateOp>(op);
    bool isReached =
        llvm::any_of(op->getOperands(), [&](Value x) { return tensors.contains(x); }) ||
        (read && states.contains(read.getState())) || usesSymbols(op);
    if (!isReached)
      return;
    if (auto write = dyn_cast<WriteStateOp>(op))
      states.insert(write.getState());
    else if (auto bind = dyn_cast<BindOp>(op))
      symbols.insert(bind.getSymbol());
    else if (read && read.getState() != StringRef(runtime::kRandomKeyState))
      symbols.insert_range(symbolsUsedIn(op));
    else if (isa<IfOp, WhileOp, YieldOp>(op))
      reachAllOf(isa<YieldOp>(op) ? op->getParentOp() : op);
    tensors.insert_range(op->getResults());
  }

  /// What a branch gives, or a loop carries.
  void reachAllOf(Operation *op) {
    tensors.insert_range(op->getResults());
    for (Region &region : op->getRegions())
      tensors.insert_range(region.getArguments());
    if (usesSymbols(op))
      symbols.insert_range(op->getAttrOfType<ArrayAttr>("defines").getAsValueRange<StringAttr>());
  }
};

bool mayDraw(ModuleOp module) {
  bool found = false;
  module.walk([&](ts::OperatorOp op) { found |= ts::isRandom(op.getCallee()); });
  return found;
}

} // namespace

RandomResults::RandomResults(ModuleOp module) {
  if (!mayDraw(module))
    return;
  OwningOpRef<ModuleOp> graph = module.clone();
  // The compile itself says what is wrong.
  ScopedDiagnosticHandler quiet(module.getContext(), [](Diagnostic &) { return success(); });
  PassManager passes(module->getName());
  buildFrontendPipeline(passes);
  if (failed(passes.run(*graph)))
    return;
  Reach reach(*graph);
  for (func::FuncOp method : graph->getOps<func::FuncOp>()) {
    auto writtenBy = [&](unsigned result) {
      return method.getResultAttrOfType<IntegerAttr>(result, signature::kWrites);
    };
    size_t outputs = llvm::count_if(llvm::seq(method.getNumResults()), std::not_fn(writtenBy));
    for (auto [index, value] : llvm::enumerate(method.front().getTerminator()->getOperands())) {
      if (!reach.tensors.contains(value))
        continue;
      bool hasRandomShape = llvm::any_of(
          reach.symbols.keys(), [&](StringRef name) { return product(shapeOf(value)).uses(name); });
      IntegerAttr input = writtenBy(index);
      results[method.getName()][input ? outputs + input.getInt() : index] = hasRandomShape;
    }
  }
}

bool RandomResults::has(const manifest::MethodT &method, size_t result) const {
  return results.contains(method.name) && results.at(method.name).contains(result);
}

void RandomResults::excuse(const manifest::MethodT &method, ArrayRef<size_t> sources,
                           Tensors &actual, Tensors &expected) const {
  if (actual.size() != expected.size())
    return;
  for (auto [result, ours, theirs] : llvm::zip_equal(sources, actual, expected)) {
    if (!has(method, result))
      continue;
    bool hasRandomShape = results.at(method.name).at(result);
    if (ours.shape != theirs.shape && !(hasRandomShape && ours.shape.size() == theirs.shape.size()))
      continue;
    // Zeros agree in any dtype, which is then all that is left to compare.
    for (HostTensor *tensor : {&ours, &theirs})
      *tensor = {tensor->dtype, {1}, std::vector<std::byte>(runtime::dtypeSize(tensor->dtype))};
  }
}

} // namespace kiln::verify
