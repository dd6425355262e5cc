#include "passes/exec/Outliner.h"

#include "dialects/kiln/Symbols.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kiln {
namespace {

size_t hashStructure(Operation *function) {
  llvm::hash_code hash = 0;
  function->getRegion(0).walk([&](Operation *op) {
    auto ignore = OperationEquivalence::ignoreHashValue;
    hash = llvm::hash_combine(hash, OperationEquivalence::computeHash(
                                        op, ignore, ignore, OperationEquivalence::IgnoreLocations));
  });
  return hash;
}

/// Names and locations do not count.
bool haveEqualStructure(Operation *a, Operation *b) {
  auto unnamed = [](Operation *op) {
    NamedAttrList attributes(op->getAttrDictionary());
    attributes.erase(SymbolTable::getSymbolAttrName());
    return attributes;
  };
  return a->getName() == b->getName() && unnamed(a) == unnamed(b) &&
         OperationEquivalence::isRegionEquivalentTo(&a->getRegion(0), &b->getRegion(0),
                                                    OperationEquivalence::IgnoreLocations);
}

} // namespace

Subgraph Subgraph::ending(ValueRange results, function_ref<bool(OpOperand &)> isInput) {
  Subgraph subgraph{.results = results};
  DenseSet<Operation *> seen;
  // Depth first, so that the order depends on the subgraph alone.
  SmallVector<std::pair<Operation *, unsigned>> stack;
  auto reach = [&](Value value) {
    if (seen.insert(value.getDefiningOp()).second)
      stack.emplace_back(value.getDefiningOp(), 0);
  };
  for (Value result : results)
    for (reach(result); !stack.empty();) {
      auto &[op, next] = stack.back();
      if (next == op->getNumOperands()) {
        subgraph.ops.push_back(stack.pop_back_val().first);
      } else if (OpOperand &operand = op->getOpOperand(next++); isInput(operand)) {
        subgraph.inputs.insert(operand.get());
        subgraph.inputUses.insert(&operand);
      } else {
        reach(operand.get());
      }
    }
  return subgraph;
}

SmallVector<Value> Subgraph::copyInto(Region &body) const {
  Block &block = body.emplaceBlock();
  OpBuilder builder(results.front().getContext());
  builder.setInsertionPointToStart(&block);
  // A value may be both read from memory and computed again, so inputs are mapped by use.
  IRMapping arguments, copies;
  for (Value input : inputs)
    arguments.map(input, block.addArgument(input.getType(), results.front().getLoc()));
  for (Operation *op : ops) {
    Operation *copy = builder.clone(*op, copies);
    for (OpOperand &operand : op->getOpOperands())
      if (inputUses.contains(&operand))
        copy->setOperand(operand.getOperandNumber(), arguments.lookup(operand.get()));
  }
  return llvm::map_to_vector(results, [&](Value result) { return copies.lookup(result); });
}

void Outliner::insert(Operation *op, StringRef baseName) {
  std::string name;
  do
    name = (baseName + "_" + Twine(nameCounts[baseName]++)).str();
  while (symbols.lookup(name));
  SymbolTable::setSymbolName(op, name);
  symbols.insert(op);
}

Operation *Outliner::internOp(Operation *function, StringRef baseName) {
  size_t hash = hashStructure(function);
  for (auto [_, known] : llvm::make_range(functionsByHash.equal_range(hash)))
    if (haveEqualStructure(known, function)) {
      function->erase();
      return known;
    }
  insert(function, baseName);
  return functionsByHash.emplace(hash, function)->second;
}

exec::KernelOp createKernel(Location location, bool prepares) {
  OpBuilder builder(location.getContext());
  auto kernel =
      exec::KernelOp::create(builder, location, "unnamed", builder.getFunctionType({}, {}), nullptr,
                             nullptr, nullptr, nullptr, nullptr);
  if (prepares)
    kernel->setAttr(exec::kPrepares, builder.getUnitAttr());
  return kernel;
}

void updateSignature(FunctionOpInterface function) {
  Block &body = function.front();
  function.setType(FunctionType::get(function.getContext(), body.getArgumentTypes(),
                                     body.getTerminator()->getOperandTypes()));
  if (auto kernel = dyn_cast<exec::KernelOp>(*function)) {
    kernel.removeSizesAttr();
    Shape sizes = llvm::map_to_vector<4>(symbolsUsedIn(kernel), Size::symbol);
    if (!sizes.empty())
      kernel.setSizesAttr(ShapeAttr::get(kernel.getContext(), sizes));
  }
}

void removeSpareSymbols(ModuleOp module) {
  SymbolTable symbols(module);
  DenseMap<std::pair<Attribute, Attribute>, exec::WeightOp> kept;
  DenseSet<Operation *> used;
  auto keepKernels = [&](Operation *function) {
    function->walk([&](exec::DispatchOp op) { used.insert(symbols.lookup(op.getKernel())); });
  };
  for (FunctionOpInterface method : module.getOps<FunctionOpInterface>()) {
    if (isa<exec::KernelOp>(method) || exec::preparesWeights(method))
      continue;
    used.insert(method);
    keepKernels(method);
    method.walk([&](ReadOp read) {
      auto weight = symbols.lookup<exec::WeightOp>(read.getSymbol());
      if (!weight)
        return;
      weight =
          kept.try_emplace({weight.getPrepareAttr(), weight.getSources()}, weight).first->second;
      read.setSymbol(weight.getSymName());
      used.insert(weight);
      if (Operation *prepare = symbols.lookup(weight.getPrepare()); used.insert(prepare).second)
        keepKernels(prepare);
    });
  }
  for (Operation &op : llvm::make_early_inc_range(module.getOps()))
    if (isa<exec::WeightOp, FunctionOpInterface>(op) && !used.contains(&op))
      op.erase();
}

} // namespace kiln
