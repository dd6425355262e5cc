#include "passes/graph/user/Norms.h"

#include "dialects/kiln/Rewrite.h"
#include "passes/graph/user/Comparison.h"
#include "passes/graph/user/Neighbours.h"
#include "passes/graph/user/Numbers.h"

using namespace mlir;

namespace kiln {
namespace {

using enum Function;

Value formulaOf(Graph &graph, Value x, double epsilon, bool centered) {
  Shape shape = shapeOf(x);
  auto mean = [&](Value terms) {
    Value sum = graph.reduce(Combiner::Sum, terms, rankOf(x) - 1);
    std::optional<int64_t> count = shape.back().constant();
    return graph.map(
        Div, {sum, count ? graph.integerConstant(*count, shapeOf(sum), dtypeOf(sum))
                         : graph.cast(graph.size(shape.back(), shapeOf(sum)), dtypeOf(sum))});
  };
  if (centered)
    x = graph.map(Sub, {x, graph.broadcast(mean(x), shape)});
  Value square = mean(graph.map(Mul, {x, x}));
  Value root = graph.map(
      Sqrt, graph.map(Add, {square, graph.constant(epsilon, shapeOf(square), dtypeOf(x))}));
  return graph.map(Div, {x, graph.broadcast(root, shape)});
}

bool isNormOf(Value result, Value x, double epsilon, bool centered) {
  if (x.getType() != result.getType() || rankOf(x) == 0)
    return false;
  Block formula;
  OpBuilder builder(x.getContext());
  builder.setInsertionPointToEnd(&formula);
  Graph graph(builder, x.getLoc());
  Value wanted = formulaOf(graph, formula.addArgument(x.getType(), x.getLoc()), epsilon, centered);
  NearMiss unused;
  return computeTheSame(formula, Operand(x), wanted, result, unused);
}

/// The number that is added beneath `root`, if that is a square root.
std::optional<double> epsilonBeneath(Value root) {
  MapOp map = mapOf(root, Sqrt);
  if (MapOp sum = map ? mapOf(map.getInputs()[0], Add) : nullptr)
    for (Value term : sum.getInputs())
      if (std::optional<double> epsilon = numberOf(term))
        return epsilon;
  return std::nullopt;
}

/// `root` is the square root of something plus `epsilon`.
void formNormAround(Value root, double epsilon) {
  for (Operation *op : opsDownstreamOf(root, root.getParentBlock()))
    for (bool centered : {true, false})
      for (Value x : coneOf(root))
        if (familyOf(op->getResult(0)) == Family::Product &&
            isNormOf(op->getResult(0), x, epsilon, centered)) {
          OpBuilder builder(op);
          return op->getResult(0).replaceAllUsesWith(
              Graph(builder, op->getLoc()).normalize(x, epsilon, centered));
        }
}

} // namespace

void spellOutNorms(Block &body) {
  for (NormalizeOp norm : body.getOps<NormalizeOp>()) {
    OpBuilder builder(norm);
    Graph graph(builder, norm.getLoc());
    norm.replaceAllUsesWith(
        formulaOf(graph, norm.getInput(), norm.getEpsilon().convertToDouble(), norm.getCentered()));
  }
}

void formNorms(Block &body) {
  for (MapOp root : body.getOps<MapOp>())
    if (std::optional<double> epsilon = epsilonBeneath(root))
      formNormAround(root, *epsilon);
}

bool matchNorm(Value result, bool centered, function_ref<bool(Value, double)> accept) {
  if (auto norm = result.getDefiningOp<NormalizeOp>())
    return norm.getCentered() == centered &&
           accept(norm.getInput(), norm.getEpsilon().convertToDouble());
  if (familyOf(result) != Family::Product)
    return false;
  constexpr size_t kLongestFormula = 64;
  SetVector<Value> cone = coneOf(result, kLongestFormula);
  return llvm::any_of(cone, [&](Value root) {
    std::optional<double> epsilon = epsilonBeneath(root);
    return epsilon && llvm::any_of(cone, [&](Value x) {
             return isNormOf(result, x, *epsilon, centered) && accept(x, *epsilon);
           });
  });
}

} // namespace kiln
