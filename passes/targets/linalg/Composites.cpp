#include "passes/targets/common/EachElement.h"
#include "passes/targets/linalg/Lowering.h"

using namespace mlir;

namespace kiln::linalg {
namespace {

/// All the rows of a tensor at once.
struct EachRow {
  using Element = EachElement;
  using Mapping = function_ref<Element(const Element &)>;

  Element combine(Combiner combiner, Mapping term) const {
    Value combined = x.graph->reduce(combiner, term(x).value, {rankOf(x.value) - 1});
    return {x.graph, x.graph->broadcast(combined, shapeOf(x.value))};
  }
  void update(Mapping mapping) { x = mapping(x); }
  Element count() const {
    Shape shape = shapeOf(x.value);
    return {x.graph, x.graph->cast(x.graph->size(shape.back(), shape), dtypeOf(x.value))};
  }
  static Element expOfNegative(const Element &y) { return y.map(Function::Exp, y.value); }
  static Element sqrt(const Element &y) { return y.map(Function::Sqrt, y.value); }

  Element x;
};

Value transformRows(Graph &graph, Operation *op) {
  Value input = op->getOperand(0);
  EachRow row{{&graph, graph.cast(input, widened(dtypeOf(input)))}};
  rows::transform(row, op);
  return graph.cast(row.x.value, dtypeOf(input));
}

Value attend(Graph &graph, AttentionOp op) {
  EachRow row{buildScores(graph, op)};
  rows::softmax(row, op.getSafe());
  return graph.matmul(row.x.value, graph.cast(op.getValue(), dtypeOf(op)));
}

} // namespace

void expandComposites(func::FuncOp function) {
  function.walk([](Operation *op) {
    if (!isa<SoftmaxOp, NormalizeOp, AttentionOp>(op))
      return;
    OpBuilder builder(op);
    Graph graph(builder, op->getLoc());
    auto attention = dyn_cast<AttentionOp>(op);
    op->getResult(0).replaceAllUsesWith(attention ? attend(graph, attention)
                                                  : transformRows(graph, op));
    op->erase();
  });
}

} // namespace kiln::linalg
