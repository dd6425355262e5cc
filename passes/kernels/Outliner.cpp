#include "passes/kernels/Outliner.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kiln {

Subgraph Subgraph::ending(Value result, function_ref<bool(OpOperand &)> isInput) {
  Subgraph subgraph{.result = result};
  // Depth first, so that the order depends on the subgraph alone.
  SmallVector<std::pair<Operation *, unsigned>> stack{{result.getDefiningOp(), 0}};
  DenseSet<Operation *> seen;
  while (!stack.empty()) {
    auto &[op, next] = stack.back();
    if (next == op->getNumOperands()) {
      subgraph.ops.push_back(stack.pop_back_val().first);
      continue;
    }
    OpOperand &operand = op->getOpOperand(next++);
    if (isInput(operand)) {
      subgraph.inputs.insert(operand.get());
      subgraph.inputUses.insert(&operand);
    } else if (seen.insert(operand.get().getDefiningOp()).second) {
      stack.emplace_back(operand.get().getDefiningOp(), 0);
    }
  }
  return subgraph;
}

void Outliner::insert(Operation *op, StringRef baseName) {
  SymbolTable::setSymbolName(op, (baseName + "_" + Twine(nameCounts[baseName]++)).str());
  symbols.insert(op);
}

func::FuncOp Outliner::outline(const Subgraph &subgraph, StringRef baseName) {
  Location location = subgraph.result.getLoc();
  OpBuilder builder(location.getContext());
  ValueRange inputs(subgraph.inputs.getArrayRef());
  auto function = func::FuncOp::create(
      location, "outlined", builder.getFunctionType(inputs.getTypes(), subgraph.result.getType()));
  function.setPrivate();
  function->setAttr(marker, builder.getUnitAttr());
  builder.setInsertionPointToStart(function.addEntryBlock());

  // A value may be both read from memory and computed again, so inputs are mapped by use.
  IRMapping arguments;
  arguments.map(inputs, function.getArguments());
  IRMapping copies;
  for (Operation *op : subgraph.ops) {
    Operation *copy = builder.clone(*op, copies);
    for (OpOperand &operand : op->getOpOperands())
      if (subgraph.inputUses.contains(&operand))
        copy->setOperand(operand.getOperandNumber(), arguments.lookup(operand.get()));
  }
  func::ReturnOp::create(builder, location, copies.lookup(subgraph.result));

  std::string text;
  llvm::raw_string_ostream stream(text);
  function.print(stream, OpPrintingFlags().enableDebugInfo(false).useLocalScope().assumeVerified());
  auto [entry, isNew] = functionsByText.try_emplace(text, function);
  if (isNew)
    insert(function, baseName);
  else
    function.erase();
  return entry->second;
}

} // namespace kiln
