#include "passes/graph/Editing.h"
#include "passes/linalg/Lowering.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kiln::linalg {
namespace {

Value filledLike(Graph &graph, Value like, double value) {
  return graph.constant(value, shapeOf(like), dtypeOf(like));
}

/// Each row's combination, repeated along it.
Value acrossRow(Graph &graph, Combiner combiner, Value x) {
  return graph.broadcast(graph.reduce(combiner, x, {rankOf(x) - 1}), shapeOf(x));
}

Value softmax(Graph &graph, Value x, bool safe) {
  Value largest = acrossRow(graph, Combiner::Max, x);
  Value powers = graph.map(Function::Exp, graph.map(Function::Sub, {x, largest}));
  Value result = graph.map(Function::Div, {powers, acrossRow(graph, Combiner::Sum, powers)});
  if (!safe)
    return result;
  Value allMasked = graph.map(Function::Eq, {largest, filledLike(graph, x, -INFINITY)});
  return graph.map(Function::Select, {allMasked, filledLike(graph, x, 0), result});
}

Value normalize(Graph &graph, Value x, NormalizeOp op) {
  Value length = graph.cast(graph.size(shapeOf(x).back(), shapeOf(x)), dtypeOf(x));
  auto mean = [&](Value terms) {
    return graph.map(Function::Div, {acrossRow(graph, Combiner::Sum, terms), length});
  };
  if (op.getCentered())
    x = graph.map(Function::Sub, {x, mean(x)});
  Value epsilon = filledLike(graph, x, op.getEpsilon().convertToDouble());
  Value variance = graph.map(Function::Add, {mean(graph.map(Function::Mul, {x, x})), epsilon});
  return graph.map(Function::Div, {x, graph.map(Function::Sqrt, variance)});
}

Value attend(Graph &graph, AttentionOp op) {
  Value weights = softmax(graph, buildScores(graph, op), op.getSafe());
  return graph.matmul(weights, graph.cast(op.getValue(), dtypeOf(op)));
}

} // namespace

void expandComposites(func::FuncOp function) {
  function.walk([](Operation *op) {
    OpBuilder builder(op);
    Graph graph(builder, op->getLoc());
    auto wide = [&](Value x) { return graph.cast(x, widened(dtypeOf(x))); };
    Value result =
        llvm::TypeSwitch<Operation *, Value>(op)
            .Case([&](SoftmaxOp op) { return softmax(graph, wide(op.getInput()), op.getSafe()); })
            .Case([&](NormalizeOp op) { return normalize(graph, wide(op.getInput()), op); })
            .Case([&](AttentionOp op) { return attend(graph, op); })
            .Default(Value());
    if (!result)
      return;
    op->getResult(0).replaceAllUsesWith(graph.cast(result, dtypeOf(op->getResult(0))));
    op->erase();
  });
}

} // namespace kiln::linalg
