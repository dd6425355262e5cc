#include "passes/graph/Views.h"

#include "dialects/kiln/Indexing.h"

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

Value repeatView(Graph &graph, Operation *view, Value input) {
  Operation *copy = graph.builder.clone(*view);
  copy->setOperand(0, input);
  Value result = copy->getResult(0);
  result.setType(graph.type(shapeOf(result), dtypeOf(input)));
  return result;
}

Value beneathViews(Graph &graph, Value value, function_ref<Value(Value)> work) {
  SmallVector<Operation *> views;
  for (; isView(value); value = views.back()->getOperand(0))
    views.push_back(value.getDefiningOp());
  value = work(value);
  for (Operation *view : llvm::reverse(views))
    value = repeatView(graph, view, value);
  return value;
}

bool mayVaryAlong(Value value, int64_t dim) {
  Index index = symbolicIndex("#", shapeOf(value));
  Access access = traceViews(value, index);
  return !index[dim].isConstant() && !access.tensor.getDefiningOp<ConstantOp>() &&
         access.offset.uses(*index[dim].symbolName());
}

Value withoutRepeats(Graph &graph, Value value) {
  while (auto broadcast = value.getDefiningOp<BroadcastOp>())
    value = broadcast.getInput();
  Value cut = value;
  for (int64_t dim : llvm::seq(rankOf(value)))
    if (!mayVaryAlong(value, dim))
      cut = graph.slice(cut, dim, 0, 1);
  return cut;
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
    if (!op || !isPure(op) || isa<SizeOp, ExternOp>(op) || values.size() > kMostValues ||
        !cast<ShapedType>(values[next].getType()).hasStaticShape())
      return false;
    values.insert_range(op->getOperands());
  }
  return true;
}

} // namespace kiln
