#include "passes/graph/Views.h"

using namespace mlir;

namespace kiln {

bool isView(Value value) { return value.getDefiningOp<ViewOpInterface>() != nullptr; }

Value skipViews(Value value) {
  while (isView(value))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

Value skipRearrangements(Value value) {
  while (isa_and_present<ReshapeOp, PermuteOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

Value redoRearrangements(Graph &graph, Value source, Value view, Value input) {
  SmallVector<Operation *> chain;
  for (; view != source; view = chain.back()->getOperand(0))
    chain.push_back(view.getDefiningOp());
  for (Operation *op : llvm::reverse(chain)) {
    auto permute = dyn_cast<PermuteOp>(op);
    input = permute ? graph.permute(input, permute.getOrder())
                    : graph.reshape(input, shapeOf(op->getResult(0)));
  }
  return input;
}

Value recoverableOperand(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto insert = dyn_cast_if_present<InsertOp>(op))
    return insert.getUpdate();
  return isa_and_present<ReshapeOp, PermuteOp>(op) ? op->getOperand(0) : nullptr;
}

Value undoRearrangements(Graph &graph, Value source, Value view, Value input) {
  for (; view != source; view = recoverableOperand(view)) {
    Shape shape = shapeOf(recoverableOperand(view));
    if (auto permute = view.getDefiningOp<PermuteOp>())
      input = graph.permute(input, inverse(permute.getOrder()));
    else if (auto insert = view.getDefiningOp<InsertOp>())
      for (auto [dim, size] : llvm::enumerate(shape))
        input = graph.slice(input, dim, insert.getStarts()[dim], size, insert.getSteps()[dim]);
    else
      input = graph.reshape(input, shape);
  }
  return input;
}

SmallVector<int64_t> inverse(ArrayRef<int64_t> order) {
  SmallVector<int64_t> result(order.size());
  for (auto [position, dim] : llvm::enumerate(order))
    result[dim] = static_cast<int64_t>(position);
  return result;
}

bool comesFromWeights(Value value) {
  // The bound keeps rewrites linear in the size of the graph.
  constexpr size_t kMostValues = 64;
  llvm::SmallSetVector<Value, 16> values;
  values.insert(value);
  for (size_t next = 0; next < values.size(); ++next) {
    Operation *op = values[next].getDefiningOp();
    if (!op || !isPure(op) || isa<SizeOp>(op) || values.size() > kMostValues ||
        !cast<ShapedType>(values[next].getType()).hasStaticShape())
      return false;
    values.insert_range(op->getOperands());
  }
  return true;
}

} // namespace kiln
