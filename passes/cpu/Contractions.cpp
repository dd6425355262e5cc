#include "passes/cpu/Contractions.h"

#include "passes/graph/Views.h"
#include "passes/kernels/Layout.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// What cost models take a named height or width to be.
constexpr int64_t kTypicalSide = 256;

/// Widens a half tensor beneath its views, so that the cast joins the kernel that makes it.
Value widen(Graph &graph, Value value) {
  DType dtype = widened(dtypeOf(value));
  if (dtype == dtypeOf(value))
    return value;
  SmallVector<Operation *> views;
  for (; isView(value); value = views.back()->getOperand(0))
    views.push_back(value.getDefiningOp());
  value = graph.cast(value, dtype);
  for (Operation *view : llvm::reverse(views)) {
    Operation *copy = graph.builder.clone(*view);
    copy->setOperand(0, value);
    value = copy->getResult(0);
    value.setType(graph.type(shapeOf(value), dtype));
  }
  return value;
}

/// `[B, M, T, R]` times `[B, T * R, N]`.
PackedMatmulOp multiplyPacked(Graph &graph, Value lhs, Value rhs, const Target &target) {
  Shape shape = shapeOf(rhs);
  int64_t width = target.panelWidth(shape[2], dtypeOf(lhs));
  Size panels = ceilDiv(shape[2], width);
  rhs = graph.padWithZeros(rhs, {0, 0, 0}, {0, 0, panels * width - shape[2]});
  rhs = graph.permute(graph.reshape(rhs, {shape[0], shape[1], panels, width}), {0, 2, 1, 3});
  return PackedMatmulOp::create(graph.builder, graph.location,
                                graph.type({shape[0], shapeOf(lhs)[1], shape[2]}, dtypeOf(lhs)),
                                lhs, rhs);
}

/// The size of Winograd tile that makes a convolution quickest, if any does. Larger tiles save more
/// multiplications, but overhang small images and have more weights to stream from memory.
std::optional<int64_t> chooseWinogradTile(ConvOp op, const Target &target) {
  Shape filter = shapeOf(op.getFilter());
  if (filter.size() != 4 || filter[2] != 3 || filter[3] != 3 || op.getGroups() != 1 ||
      dtypeOf(op.getFilter()) != DType::F32 || !comesFromWeights(op.getFilter()) ||
      llvm::any_of(llvm::concat<const int64_t>(op.getStrides(), op.getDilations()),
                   [](int64_t step) { return step != 1; }))
    return std::nullopt;
  // Times are in multiply-adds of one element.
  auto lanes = static_cast<double>(target.lanes(DType::F32));
  double timePerWeight = 1.2 * lanes;
  double timePerTransformed = 3 * lanes;
  auto estimate = [](const Size &size) { return static_cast<double>(size.estimate(kTypicalSide)); };
  Shape result = shapeOf(op);
  double images = static_cast<double>(result[0].estimate(1));
  double pairs = estimate(filter[0] * filter[1]);
  double leastTime = 9 * pairs * std::max(images * estimate(result[2] * result[3]), timePerWeight);
  std::optional<int64_t> best;
  for (int64_t tile : {2, 4}) {
    double tiles = images * estimate(ceilDiv(result[2], tile) * ceilDiv(result[3], tile));
    double time = static_cast<double>((tile + 2) * (tile + 2)) *
                  (pairs * std::hypot(tiles, timePerWeight) +
                   tiles * estimate(filter[0] + filter[1]) * timePerTransformed);
    if (time < 0.9 * leastTime) {
      leastTime = time;
      best = tile;
    }
  }
  return best;
}

Value convolveByWinograd(Graph &graph, ConvOp op, Value input, const Shape &result, int64_t tile,
                         const Target &target) {
  int64_t points = (tile + 2) * (tile + 2);
  auto transform = [&](Value images, const Size &count, bool isFilter) {
    Type type = graph.type({count, points, shapeOf(images).back()}, DType::F32);
    Value tiles = ToWinogradOp::create(graph.builder, graph.location, type, images, tile, isFilter);
    return graph.permute(tiles, {1, 0, 2});
  };
  Shape before{0, op.getPadding()[0], op.getPadding()[1], 0};
  Shape after = before;
  Size tiles = result[0];
  for (int dim : {1, 2}) {
    after[dim] += ceilDiv(result[dim], tile) * tile - result[dim];
    tiles *= ceilDiv(result[dim], tile);
  }
  Size channels = shapeOf(input).back();
  Value lhs = transform(graph.padWithZeros(input, before, after), tiles, false);
  Value rhs = transform(graph.permute(op.getFilter(), {1, 2, 3, 0}), channels, true);
  PackedMatmulOp products =
      multiplyPacked(graph, graph.reshape(lhs, {points, tiles, 1, channels}), rhs, target);
  return FromWinogradOp::create(graph.builder, graph.location, graph.type(result, DType::F32),
                                graph.permute(products, {1, 0, 2}),
                                ValueRange{input, products.getRhs()}, tile);
}

} // namespace

Value lowerMatmul(Graph &graph, MatmulOp op, const Target &target) {
  Shape shape = shapeOf(op);
  Size batch = product(ArrayRef(shape).drop_back(2));
  Size depth = shapeOf(op.getLhs()).back();
  Value lhs = graph.reshape(widen(graph, op.getLhs()), {batch, shape.end()[-2], 1, depth});
  Value rhs = graph.reshape(op.getRhs(), {batch, depth, shape.back()});
  return graph.reshape(multiplyPacked(graph, lhs, rhs, target), shape);
}

Value lowerConv(Graph &graph, ConvOp op, Value input, const Target &target) {
  Shape result = channelsLastShape(op);
  if (std::optional<int64_t> tile = chooseWinogradTile(op, target))
    return convolveByWinograd(graph, op, input, result, *tile, target);
  Shape filter = shapeOf(op.getFilter());
  Size groups = op.getGroups();
  Value windows = windowsOf(graph, op, widen(graph, input));
  if (isDepthwise(op))
    return convolveDepthwise(graph, op, windows);

  Size pixels = product(ArrayRef(result).drop_back());
  Size taps = product(ArrayRef(filter).drop_front(2));
  const Size &channels = filter[1];
  Value lhs = graph.permute(graph.reshape(windows, {pixels, taps, groups, channels}), {2, 0, 1, 3});
  // Neighbouring taps are neighbours in memory too, and longer runs are quicker.
  if (groups == 1 && op.getDilations().back() == 1) {
    Size rows = product(ArrayRef(filter).drop_front(2).drop_back());
    lhs = graph.reshape(windows, {1, pixels, rows, filter.back() * channels});
  }
  Value rhs = graph.reshape(tapsOf(graph, op.getFilter()),
                            {taps * channels, groups, floorDiv(filter[0], groups)});
  Value products = multiplyPacked(graph, lhs, graph.permute(rhs, {1, 0, 2}), target);
  return graph.reshape(graph.permute(products, {1, 0, 2}), result);
}

} // namespace kiln::cpu
