#include "passes/graph/Editing.h"

#include "mlir/IR/Iterators.h"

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
  return op.getBias() ? graph.map(Function::Add, {scores, op.getBias()}) : scores;
}

void eraseUnusedOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace kiln
