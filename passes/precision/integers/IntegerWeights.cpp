#include "passes/precision/integers/IntegerWeights.h"

#include "dialects/kiln/EachElement.h"

#include <cfloat>

using namespace mlir;

namespace kiln::precision {
namespace {

using enum Function;
using enum DType;

EachElement overLast(Combiner combiner, const EachElement &x) {
  Value combined = x.graph->reduce(combiner, x.value, rankOf(x.value) - 1);
  return {x.graph, combined};
}

EachElement spread(const EachElement &x, const EachElement &like) {
  return {x.graph, x.graph->broadcast(x.value, shapeOf(like.value))};
}

/// The nearest integer within the bounds.
EachElement nearest(const EachElement &x, double least, const EachElement &most) {
  // Rounding by `kiln.quantize` needs no library call on any CPU.
  Graph &graph = *x.graph;
  Value bytes = graph.quantize(x.value, x.like(1).value, graph.integerConstant(0, {}, I8));
  return EachElement{&graph, graph.cast(bytes, F32)}.max(x.like(least)).min(most);
}

/// The inverse of `kiln.expand_nibbles`, as nearly as can be.
Value packNibbles(Graph &graph, Value bytes) {
  using Op = ExpandNibblesOp;
  // A step that clips a group's extremes a little fits the rest better.
  constexpr double kLevels = 15, kStepsInRange = 15.5;
  Shape shape = shapeOf(bytes);
  Size blocks = floorDiv(product(shape), Op::kBlock);
  EachElement x{&graph, graph.cast(graph.reshape(bytes, {blocks, 2, Op::kGroup}), F32)};
  EachElement low = overLast(Combiner::Min, x), high = overLast(Combiner::Max, x);
  EachElement step = nearest((high - low) / low.like(kStepsInRange), 1, low.like(Op::kLargestStep));
  EachElement span = step * step.like(kLevels);
  EachElement offset =
      nearest((low + high - span) * low.like(0.5), INT8_MIN, low.like(INT8_MAX) - span);
  EachElement nibbles = nearest((x - spread(offset, x)) / spread(step, x), 0, x.like(kLevels));

  auto ofGroup = [&](int64_t group) {
    Value own = graph.reshape(graph.slice(nibbles.value, 1, group, 1), {blocks, Op::kGroup});
    return EachElement{&graph, graph.cast(own, I8)};
  };
  EachElement second = ofGroup(1);
  Value pairs = (ofGroup(0) + second * second.like(16)).value;
  Value header = graph.cast(graph.concat({step.value, offset.value}, 2), I8);
  shape.back() = Op::storedLength(shape.back());
  return graph.reshape(graph.concat({graph.reshape(header, {blocks, Op::kHeader}), pairs}, 1),
                       shape);
}

/// 1 or -1 for each position, with no pattern that a rotation could gather into one value.
Value scrambledSigns(Graph &graph, const Shape &shape) {
  EachElement bits{&graph, graph.cast(graph.iota(shape, 0), I32)};
  for (double factor : {0x2c1b3c6d, 0x297a2d39}) {
    bits = bits * bits.like(factor);
    bits = bits.map(Xor, {bits.value, graph.map(Shr, {bits.value, bits.like(15).value})});
  }
  Value isOdd = graph.cast(graph.map(And, {bits.value, bits.like(1).value}), Bool);
  return graph.map(Select, {isOdd, graph.constant(-1, shape, F32), graph.constant(1, shape, F32)});
}

} // namespace

Value IntegerRows::values(Graph &graph) const {
  return areNibbles ? ExpandNibblesOp::create(graph.builder, graph.location, stored) : stored;
}

IntegerRows quantizeWeights(Graph &graph, Value rows, int64_t block, bool asNibbles) {
  QuantizeRowsOp op = graph.quantizeRows(rows, block);
  Value zero = graph.integerConstant(QuantizeRowsOp::kZeroPoint, shapeOf(op.getValues()), U8);
  Value bytes = graph.cast(graph.map(Sub, {op.getValues(), zero}), I8);
  return {asNibbles ? packNibbles(graph, bytes) : bytes, op.getScales(), block, asNibbles};
}

/// Each row has one vote, so that a single large or infinite weight decides nothing for the others.
Value channelMagnitudes(Graph &graph, Value weights) {
  EachElement sizes{&graph, graph.map(Abs, weights)};
  EachElement shares = sizes / spread(overLast(Combiner::Max, sizes), sizes);
  Value counted = shares.map(Eq, {shares.value, shares.value}).select(shares, shares.like(0)).value;
  Shape shape = shapeOf(weights);
  return graph.reshape(graph.reduce(Combiner::Sum, counted, 1), shape[0] * shape[2]);
}

/// Where a channel's weights are far smaller than the others', its activations are likely far
/// larger, and the other way round. Within a factor of `kUsual`, nothing can be concluded.
Value balanceChannels(Graph &graph, Value magnitudes) {
  constexpr double kUsual = 4, kLeastShare = 0x1p-20;
  EachElement given{&graph, magnitudes};
  EachElement floor = overLast(Combiner::Max, given) *
                      EachElement{&graph, graph.constant(kLeastShare, Size(1), F32)};
  EachElement size = given.max(spread(floor.max(floor.like(FLT_MIN)), given));
  EachElement logarithms = overLast(Combiner::Sum, size.map(Log, size.value));
  EachElement mean = logarithms / logarithms.like(shapeOf(magnitudes)[0].constantTerm());
  EachElement ratio = size / spread(mean.map(Exp, mean.value), size);
  EachElement excess = ratio / ratio.max(ratio.like(1 / kUsual)).min(ratio.like(kUsual));
  return graph.map(Mul, {excess.value, scrambledSigns(graph, shapeOf(magnitudes))});
}

} // namespace kiln::precision
