#include "passes/graph/Editing.h"

#include "mlir/IR/Iterators.h"

#include <cmath>

using namespace mlir;

namespace kiln {

Value repeatElementwise(Graph &graph, Operation *op, ValueRange operands) {
  Operation *copy = graph.builder.clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(graph.type(shapeOf(operands.front()), dtypeOf(result)));
  return result;
}

Value buildScores(Graph &graph, AttentionOp op) {
  Value scores = graph.matmul(op.getQuery(), graph.transpose(op.getKey()));
  Value scale = graph.constant(op.getScale().convertToDouble(), shapeOf(scores), dtypeOf(scores));
  scores = graph.map(Function::Mul, {scores, scale});
  Value bias = op.getBias();
  if (!bias)
    return scores;
  scores = graph.map(Function::Add, {scores, bias});
  if (!op.getHides())
    return scores;
  Value hidden = graph.constant(-INFINITY, shapeOf(bias), dtypeOf(bias));
  return graph.map(Function::Select, {graph.map(Function::Eq, {bias, hidden}), hidden, scores});
}

void eraseUnusedOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace kiln
