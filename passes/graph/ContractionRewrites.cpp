// Rewrites round matmuls and convolutions. They change results only by rounding.

#include "dialects/kiln/Patterns.h"
#include "passes/graph/Views.h"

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

Value shareMatrix(MatmulOp op, Graph &graph) {
  Value rhs = op.getRhs();
  if (rankOf(rhs) == 2)
    return nullptr;
  if (auto broadcast = rhs.getDefiningOp<BroadcastOp>())
    rhs = broadcast.getInput();
  Shape own = shapeOf(rhs), left = shapeOf(op.getLhs()), result = shapeOf(op);
  Shape matrix = {left.back(), result.back()};
  if (product(ArrayRef(own).drop_back(2)) != 1 || ArrayRef(own).take_back(2) != ArrayRef(matrix) ||
      !isFloat(dtypeOf(op)) || !comesFromWeights(rhs))
    return nullptr;
  Value rows = graph.reshape(op.getLhs(), {product(ArrayRef(left).drop_back()), left.back()});
  return graph.reshape(graph.matmul(rows, graph.reshape(rhs, matrix)), result);
}

} // namespace

void populateContractionPatterns(RewritePatternSet &patterns) {
  addRewrite(patterns, "scale-filter",
             "A scale per channel, as in batch norm, moves into a convolution's filter",
             scaleFilter);
  addRewrite(patterns, "merge-biases", "Two biases after a convolution are one", mergeBiases);
  addRewrite(patterns, "share-matrix", "A batch that shares one matrix of weights is one matmul",
             shareMatrix);
}

} // namespace kiln
