// Rewrites round matmuls and convolutions. They change results only by rounding.

#include "passes/graph/Rewrites.h"
#include "passes/graph/Views.h"

#include <cmath>

using namespace mlir;

namespace kiln {
namespace {

/// A binary op between an activation and weights that vary only by channel.
struct PerChannel {
  Value activation;
  /// Of shape `[1, C, 1, ...]`.
  Value weights;
};

std::optional<PerChannel> matchPerChannel(Value value, Function function) {
  MapOp map = mapOf(value, function);
  if (!map || !isFloat(dtypeOf(value)) || rankOf(value) < 3)
    return std::nullopt;
  Shape channels(rankOf(value), 1);
  channels[1] = shapeOf(value)[1];
  for (int side : {1, 0}) {
    Value weights = map.getInputs()[side];
    Value activation = map.getInputs()[1 - side];
    if (auto broadcast = weights.getDefiningOp<BroadcastOp>())
      weights = broadcast.getInput();
    if (shapeOf(weights) == channels && activation.hasOneUse() && comesFromWeights(weights))
      return PerChannel{activation, weights};
  }
  return std::nullopt;
}

Value scaleFilter(MapOp op, Graph &graph) {
  std::optional<PerChannel> scale = matchPerChannel(op, Function::Mul);
  if (!scale)
    return nullptr;
  std::optional<PerChannel> bias = matchPerChannel(scale->activation, Function::Add);
  auto conv = (bias ? bias : scale)->activation.getDefiningOp<ConvOp>();
  if (!conv || isHalf(dtypeOf(conv.getFilter())) || !comesFromWeights(conv.getFilter()) ||
      conv.getFilter().getDefiningOp<DequantizeOp>())
    return nullptr;

  Shape perFilter = shapeOf(scale->weights);
  std::swap(perFilter[0], perFilter[1]);
  Value factors =
      graph.broadcast(graph.reshape(scale->weights, perFilter), shapeOf(conv.getFilter()));
  graph.location = conv.getLoc();
  Value result =
      graph.conv(conv.getInput(), graph.map(Function::Mul, {conv.getFilter(), factors}),
                 conv.getStrides(), conv.getPadding(), conv.getDilations(), conv.getGroups());
  if (!bias)
    return result;
  Value scaledBias = graph.map(Function::Mul, {bias->weights, scale->weights});
  return graph.map(Function::Add, {result, graph.broadcast(scaledBias, shapeOf(result))});
}

Value mergeBiases(MapOp op, Graph &graph) {
  std::optional<PerChannel> outer = matchPerChannel(op, Function::Add);
  auto inner = outer ? matchPerChannel(outer->activation, Function::Add) : std::nullopt;
  if (!inner || !inner->activation.getDefiningOp<ConvOp>())
    return nullptr;
  Value bias = graph.map(Function::Add, {inner->weights, outer->weights});
  return graph.map(Function::Add, {inner->activation, graph.broadcast(bias, shapeOf(op))});
}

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

Value formAttention(MatmulOp op, Graph &graph) {
  Value weights = op.getLhs();
  // A model in half precision rounds them.
  if (auto rounding = weights.getDefiningOp<CastOp>();
      rounding && rounding->hasOneUse() && isHalf(dtypeOf(weights)))
    weights = rounding.getInput();
  auto softmax = weights.getDefiningOp<SoftmaxOp>();
  if (!softmax || !softmax->hasOneUse())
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
      shapeOf(scores->product) != shapeOf(softmax))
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
  return AttentionOp::create(graph.builder, op.getLoc(), scores->product.getLhs(),
                             graph.transpose(scores->product.getRhs()), op.getRhs(), bias,
                             APFloat(scores->scale), softmax.getSafe(), unmasked.has_value());
}

} // namespace

std::vector<Rewrite> contractionRewrites() {
  return {
      {"scale-filter", "A scale per channel, as in batch norm, moves into a convolution's filter",
       scaleFilter},
      {"merge-biases", "Two biases after a convolution are one", mergeBiases},
      {"form-attention", "A matmul, a softmax and a matmul are one attention op", formAttention},
  };
}

} // namespace kiln
