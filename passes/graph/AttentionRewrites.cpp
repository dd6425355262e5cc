// Rewrites that find attention, however it was spelt. They change results only by rounding.

#include "dialects/kiln/Patterns.h"
#include "passes/graph/Views.h"

#include <cmath>

using namespace mlir;

namespace kiln {
namespace {

/// `scale * product`, with nothing else using the parts.
struct Scores {
  MatmulOp product;
  double scale;
};

std::optional<Scores> matchScores(Value value) {
  double scale = 1;
  while (value.hasOneUse()) {
    if (auto product = value.getDefiningOp<MatmulOp>())
      return std::isnormal(static_cast<float>(scale)) ? std::optional(Scores{product, scale})
                                                      : std::nullopt;
    MapOp times = mapOf(value, Function::Mul);
    MapOp map = times ? times : mapOf(value, Function::Div);
    if (!map)
      break;
    int side = times && floatConstantOf(map.getInputs()[0]) ? 0 : 1;
    std::optional<double> factor = floatConstantOf(map.getInputs()[side]);
    if (!factor)
      break;
    scale = times ? scale * *factor : scale / *factor;
    value = map.getInputs()[1 - side];
  }
  return std::nullopt;
}

/// Finds scores beneath additions and reshapes, and lists what is added to them.
std::optional<Scores> matchBiasedScores(Value value, SmallVector<Value> &biases, int depth = 0) {
  constexpr int kDeepest = 6;
  if (std::optional<Scores> scores = matchScores(value);
      scores || !value.hasOneUse() || depth == kDeepest)
    return scores;
  if (auto reshape = value.getDefiningOp<ReshapeOp>())
    return matchBiasedScores(reshape.getInput(), biases, depth + 1);
  MapOp sum = mapOf(value, Function::Add);
  for (int side = 0; sum && side < 2; ++side)
    if (std::optional<Scores> scores =
            matchBiasedScores(sum.getInputs()[side], biases, depth + 1)) {
      biases.push_back(sum.getInputs()[1 - side]);
      return scores;
    }
  return std::nullopt;
}

/// The operand of a `select` that it takes wherever it does not give -inf.
std::optional<int> unmaskedSide(MapOp select) {
  for (int side : {1, 2})
    if (select && select->hasOneUse() && floatConstantOf(select.getInputs()[3 - side]) == -INFINITY)
      return side;
  return std::nullopt;
}

/// What `value` is a constant multiple of, beneath its reshapes and permutations.
struct Multiple {
  explicit Multiple(Value value)
      : value(value), times(mapOf(skipRearrangements(value), Function::Mul)),
        factor(times ? floatConstantOf(times.getInputs()[1]) : std::nullopt) {}

  Value withoutFactor(Graph &graph) {
    return redoRearrangements(graph, times, value, times.getInputs()[0]);
  }

  Value value;
  MapOp times;
  std::optional<double> factor;
};

/// PyTorch decomposes attention with the root of the scale on each of the two operands.
std::pair<Value, Value> unscaledOperands(Scores &scores, Graph &graph) {
  Multiple query(scores.product.getLhs()), keys(scores.product.getRhs());
  double scale = scores.scale * query.factor.value_or(0) * keys.factor.value_or(0);
  if (query.factor != keys.factor || !std::isnormal(static_cast<float>(scale)) ||
      isHalf(dtypeOf(query.value)))
    return {query.value, keys.value};
  scores.scale = scale;
  return {query.withoutFactor(graph), keys.withoutFactor(graph)};
}

/// Whether two tensors differ at most in how their matrices are grouped into a batch.
bool haveSameMatrices(Value a, Value b) {
  return rankOf(a) >= 2 && rankOf(b) >= 2 &&
         ArrayRef(shapeOf(a)).take_back(2) == ArrayRef(shapeOf(b)).take_back(2);
}

SoftmaxOp softmaxBehind(Value weights) {
  for (Value value = weights; value.hasOneUse() && haveSameMatrices(value, weights);) {
    Operation *op = value.getDefiningOp();
    // A model in half precision rounds them.
    bool isRounding = isa_and_present<CastOp>(op) && isHalf(dtypeOf(value)) &&
                      !isHalf(dtypeOf(op->getOperand(0)));
    if (!isRounding && !isa_and_present<ReshapeOp>(op))
      return dyn_cast_if_present<SoftmaxOp>(op);
    value = op->getOperand(0);
  }
  return nullptr;
}

Value formAttention(MatmulOp op, Graph &graph) {
  SoftmaxOp softmax = softmaxBehind(op.getLhs());
  if (!softmax)
    return nullptr;
  SmallVector<Value> biases;
  std::optional<Scores> scores = matchBiasedScores(softmax.getInput(), biases);
  MapOp select = mapOf(softmax.getInput(), Function::Select);
  std::optional<int> unmasked = unmaskedSide(select);
  if (unmasked)
    scores = matchScores(select.getInputs()[*unmasked]);
  // A classifier's weights are better packed ahead of time.
  if (!scores || comesFromWeights(scores->product.getRhs()) ||
      dtypeOf(scores->product.getLhs()) != dtypeOf(op.getRhs()) ||
      !haveSameMatrices(scores->product, softmax))
    return nullptr;
  Value bias;
  for (Value each : biases) {
    each = graph.reshape(each, shapeOf(softmax));
    bias = bias ? graph.map(Function::Add, {bias, each}) : each;
  }
  if (unmasked) {
    SmallVector<Value> choices = select.getInputs();
    choices[*unmasked] = graph.constant(0, shapeOf(select), dtypeOf(select));
    bias = graph.map(Function::Select, choices);
  }
  auto regrouped = [&](Value matrices) {
    Shape shape = shapeOf(softmax);
    llvm::copy(ArrayRef(shapeOf(matrices)).take_back(2), shape.end() - 2);
    return graph.reshape(matrices, shape);
  };
  auto [query, keys] = unscaledOperands(*scores, graph);
  Value result =
      AttentionOp::create(graph.builder, op.getLoc(), regrouped(query),
                          graph.transpose(regrouped(keys)), regrouped(op.getRhs()), bias,
                          APFloat(scores->scale), softmax.getSafe(), unmasked.has_value());
  return graph.reshape(result, shapeOf(op));
}

Value operandOf(Value value, Function function) {
  MapOp map = value ? mapOf(value, function) : nullptr;
  return map ? map.getInputs()[0] : nullptr;
}

/// `where(not any(not x == -inf), 0, softmax(x))`, as PyTorch decomposes its own.
Value formSafeSoftmax(MapOp op, Graph &graph) {
  if (op.getFunction() != Function::Select)
    return nullptr;
  auto softmax = op.getInputs()[2].getDefiningOp<SoftmaxOp>();
  std::optional<double> fill = floatConstantOf(op.getInputs()[1]);
  if (!softmax || fill != 0 || std::signbit(*fill))
    return nullptr;
  Value isHidden = op.getInputs()[0];
  if (auto broadcast = isHidden.getDefiningOp<BroadcastOp>())
    isHidden = broadcast.getInput();
  Value anyIsSeen = operandOf(isHidden, Function::Not);
  auto any = anyIsSeen ? anyIsSeen.getDefiningOp<ReduceOp>() : nullptr;
  if (!any || any.getCombiner() != Combiner::Max || any.getDims() != ArrayRef(rankOf(op) - 1))
    return nullptr;
  Value isLowest = operandOf(any.getInput(), Function::Not);
  if (operandOf(isLowest, Function::Eq) != softmax.getInput() ||
      floatConstantOf(isLowest.getDefiningOp<MapOp>().getInputs()[1]) != -INFINITY)
    return nullptr;
  return graph.softmax(softmax.getInput(), /*safe=*/true);
}

} // namespace

void populateAttentionPatterns(RewritePatternSet &patterns) {
  addRewrite(patterns, "form-safe-softmax", "A softmax whose hidden rows are set to zero is one op",
             formSafeSoftmax);
  addRewrite(patterns, "form-attention", "A matmul, a softmax and a matmul are one attention op",
             formAttention);
}

} // namespace kiln
