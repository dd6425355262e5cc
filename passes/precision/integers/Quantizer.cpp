#include "passes/precision/integers/Quantizer.h"

#include "dialects/kiln/Indexing.h"
#include "passes/graph/Rotation.h"
#include "passes/graph/Views.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <numeric>

using namespace mlir;

namespace kiln::precision {
namespace {

using enum DType;

SmallVector<int64_t> channelsLastOrder(int64_t rank) {
  auto order = llvm::to_vector(llvm::seq(rank));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

/// Whether each result reads one pixel, which can then have a scale of its own.
bool isPointwise(ConvOp op) {
  return product(ArrayRef(shapeOf(op.getFilter())).drop_front(2)) == 1 &&
         llvm::none_of(op.getPadding(), std::identity());
}

/// A block may overhang the end of a row, but must not mix taps or groups.
int64_t blockFor(const Layer &layer, bool asNibbles) {
  constexpr int64_t kLeastBlock = 16;
  auto conv = dyn_cast<ConvOp>(layer.op);
  bool mayOverhang = !conv || (isPointwise(conv) && layer.groups() == 1);
  int64_t unit = asNibbles ? ExpandNibblesOp::kBlock : mayOverhang ? kLeastBlock : 1;
  return std::gcd(llvm::divideCeilSigned(layer.depth(), unit) * unit,
                  QuantizeRowsOp::kLargestBlock);
}

/// `[groups, rest, channels of a group]`.
Value inGroups(Graph &graph, Value weights, const Layer &layer) {
  Size rest = floorDiv(product(shapeOf(weights)), layer.groups() * layer.depth());
  return graph.reshape(weights, {layer.groups(), rest, layer.depth()});
}

Value scaleChannels(Graph &graph, Function function, Value rows, Value factors) {
  return graph.map(function, {rows, graph.broadcast(factors, shapeOf(rows))});
}

Value dequantizeRows(Graph &graph, Value values, Value scales) {
  return graph.dequantize(values, scales,
                          graph.integerConstant(QuantizeRowsOp::kZeroPoint, {}, U8));
}

Value dequantizeWeights(Graph &graph, Value values, Value scales) {
  return graph.dequantize(values, scales, graph.integerConstant(0, {}, I8));
}

/// Gives each pixel its own scale where that can be, and else each image.
Value quantizeImages(Graph &graph, ConvOp op, Value factors, int64_t block) {
  SmallVector<int64_t> order = channelsLastOrder(rankOf(op));
  Value images = graph.permute(graph.cast(op.getInput(), F32), order);
  Value rows = scaleChannels(graph, Function::Mul, images, factors);
  Shape shape = shapeOf(images), perScale = appended(leading(shape), Size(1));
  if (!isPointwise(op)) {
    rows = graph.reshape(rows, {shape[0], product(ArrayRef(shape).drop_front())});
    std::fill(perScale.begin() + 1, perScale.end(), 1);
  }
  QuantizeRowsOp quantized = graph.quantizeRows(rows, block);
  shape.back() = ceilDiv(shape.back(), block) * block;
  auto channelsFirst = [&](Value value, const Shape &last) {
    return graph.permute(graph.reshape(value, last), inverse(order));
  };
  Value values = channelsFirst(quantized.getValues(), shape);
  return dequantizeRows(graph, values, channelsFirst(quantized.getScales(), perScale));
}

/// The matrix whose rows are the layer's, where it is a tensor of the model's.
Value matrixOf(const Layer &layer) {
  if (layer.side == 0)
    return layer.weights;
  auto transposition = layer.weights.getDefiningOp<PermuteOp>();
  return transposition && rankOf(transposition) == 2 ? transposition.getInput() : Value();
}

} // namespace

Quantizer::Quantizer(const Plan &plan) : ranges(plan), plan(plan) {
  llvm::MapVector<func::FuncOp, SmallVector<Layer>> byMethod;
  for (Operation *op : llvm::make_first_range(plan.bits))
    byMethod[op->getParentOfType<func::FuncOp>()].push_back(*Layer::of(op));
  for (auto &[method, layers] : byMethod)
    prepareMethod(method.front(), layers);
}

void Quantizer::prepareMethod(Block &entry, ArrayRef<Layer> layers) {
  OpBuilder builder = OpBuilder::atBlockBegin(&entry);
  // Layers that read one input alike must balance it alike, or it would be quantized for each.
  using Reading = std::tuple<Value, OperationName, unsigned, unsigned>;
  llvm::MapVector<Reading, SmallVector<Layer>> siblings;
  for (const Layer &layer : layers)
    if (!isa<GatherOp>(layer.op))
      siblings[{layer.input(), layer.op->getName(), layer.side, ranges.covers(layer.op)}].push_back(
          layer);
  for (ArrayRef<Layer> family : llvm::make_second_range(siblings)) {
    Graph graph(builder, family.front().op->getLoc());
    prepareSiblings(graph, family);
  }
  for (const Layer &layer : layers)
    if (Graph graph(builder, layer.op->getLoc()); isa<GatherOp>(layer.op))
      prepareTable(graph, layer);
}

Value Quantizer::copyToStart(Graph &graph, Value weights) {
  if (!atStart.contains(weights)) {
    for (Value operand : weights.getDefiningOp()->getOperands())
      copyToStart(graph, operand);
    graph.builder.clone(*weights.getDefiningOp(), atStart);
  }
  return atStart.lookup(weights);
}

Value Quantizer::channelsLast(Graph &graph, const Layer &layer) {
  Value weights = copyToStart(graph, layer.weights);
  if (isa<ConvOp>(layer.op))
    weights = graph.permute(weights, channelsLastOrder(rankOf(weights)));
  else if (layer.side == 1)
    weights = graph.transpose(weights);
  return graph.cast(weights, F32);
}

void Quantizer::prepareSiblings(Graph &graph, ArrayRef<Layer> layers) {
  bool isSampled = ranges.covers(layers.front().op);
  Value magnitudes;
  for (const Layer &layer : isSampled ? ArrayRef<Layer>() : layers) {
    Value own = channelMagnitudes(graph, inGroups(graph, channelsLast(graph, layer), layer));
    magnitudes = magnitudes ? graph.map(Function::Add, {magnitudes, own}) : own;
  }
  Value balance = isSampled ? nullptr : balanceChannels(graph, magnitudes);
  for (const Layer &layer : layers) {
    graph.location = layer.op->getLoc();
    Value factors = isSampled ? ranges.factors(graph, layer.op) : balance;
    Value weights = channelsLast(graph, layer);
    Shape shape = shapeOf(weights);
    if (isa<ConvOp>(layer.op))
      shape = {shape[0], product(ArrayRef(shape).drop_front())};
    weights = scaleChannels(graph, Function::Div, inGroups(graph, weights, layer),
                            graph.reshape(factors, {layer.groups(), 1, layer.depth()}));
    bool asNibbles = plan.bits.lookup(layer.op) == 4;
    int64_t block = isSampled ? 1 : blockFor(layer, asNibbles);
    IntegerRows rows = quantizeWeights(graph, graph.reshape(weights, shape), block, asNibbles);
    preparedLayers.insert({layer.op, {layer, rows, factors}});
    if (Value matrix = matrixOf(layer))
      owners.try_emplace(matrix, layer.op);
  }
}

/// A table that a matmul reads too is stored once, as that needs it.
void Quantizer::prepareTable(Graph &graph, const Layer &layer) {
  Prepared prepared{layer};
  if (Operation *owner = owners.lookup(layer.weights)) {
    prepared.rows = preparedLayers.at(owner).rows;
    prepared.factors = preparedLayers.at(owner).factors;
  } else {
    bool asNibbles = plan.bits.lookup(layer.op) == 4;
    prepared.rows = quantizeWeights(graph, channelsLast(graph, layer),
                                    asNibbles ? ExpandNibblesOp::kBlock : 1, asNibbles);
  }
  preparedLayers.insert({layer.op, prepared});
}

Value Quantizer::copyOf(Operation *op, OpBuilder &builder) {
  Graph graph(builder, op->getLoc());
  const Prepared &prepared = preparedLayers.at(op);
  return isa<MatmulOp>(op) ? multiply(graph, prepared)
         : isa<ConvOp>(op) ? convolve(graph, prepared)
                           : lookUp(graph, prepared);
}

Value Quantizer::multiply(Graph &graph, const Prepared &prepared) {
  const auto &[layer, rows, factors] = prepared;
  auto turned = [&](Value value) { return layer.side == 0 ? graph.transpose(value) : value; };
  Value input = turned(graph.cast(layer.input(), F32));
  Shape batch = leading(shapeOf(layer.weights), 2), shape = shapeOf(input);
  Size count = product(batch) == 1 ? product(leading(shape)) : shape.end()[-2];
  input = graph.reshape(input, appended(batch, {count, shape.back()}));
  QuantizeRowsOp op =
      graph.quantizeRows(scaleChannels(graph, Function::Mul, input, factors), rows.block);
  Value lhs = dequantizeRows(graph, op.getValues(), op.getScales());
  Value weights = graph.transpose(rows.values(graph));
  Value result = graph.matmul(lhs, dequantizeWeights(graph, weights, graph.transpose(rows.scales)));
  shape.back() = shapeOf(result).back();
  return turned(graph.reshape(result, shape));
}

Value Quantizer::convolve(Graph &graph, const Prepared &prepared) {
  const auto &[layer, rows, factors] = prepared;
  auto op = cast<ConvOp>(layer.op);
  Value input = ranges.covers(op) ? ranges.quantizedInput(graph, op)
                                  : quantizeImages(graph, op, factors, rows.block);
  Shape filter = shapeOf(op.getFilter()), perFilter(filter.size(), 1);
  perFilter[0] = filter[0];
  filter.erase(filter.begin() + 1);
  filter.push_back(floorDiv(shapeOf(input)[1], layer.groups()));
  Value weights =
      graph.permute(graph.reshape(rows.stored, filter), inverse(channelsLastOrder(rankOf(op))));
  return graph.conv(input, dequantizeWeights(graph, weights, graph.reshape(rows.scales, perFilter)),
                    op.getStrides(), op.getPadding(), op.getDilations(), op.getGroups());
}

Value Quantizer::lookUp(Graph &graph, const Prepared &prepared) {
  auto op = cast<GatherOp>(prepared.layer.op);
  int64_t last = rankOf(op) - 1;
  Value indices = graph.slice(op.getIndices()[0], last, 0, 1);
  auto take = [&](Value table) {
    Shape shape = appended(leading(shapeOf(op)), shapeOf(table).back());
    return graph.gather(table, graph.broadcast(indices, shape), op.getDims(), shape, op.getWrap());
  };
  IntegerRows taken = prepared.rows;
  taken.stored = take(taken.stored);
  Value values = taken.values(graph);
  Value rows =
      rotateBlocks(graph, dequantizeWeights(graph, values, take(taken.scales)), taken.block);
  rows = graph.slice(rows, last, 0, shapeOf(op).back());
  if (prepared.factors)
    rows = scaleChannels(graph, Function::Mul, rows, prepared.factors);
  return graph.cast(rows, dtypeOf(op));
}

} // namespace kiln::precision
