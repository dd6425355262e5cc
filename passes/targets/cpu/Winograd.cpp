#include "passes/targets/cpu/Winograd.h"

#include "dialects/kiln/Constraints.h"
#include "passes/graph/Views.h"
#include "passes/targets/common/ByteWeights.h"
#include "passes/targets/common/Layout.h"
#include "passes/targets/cpu/Bands.h"
#include "passes/targets/cpu/MatmulOperands.h"

#include <cfloat>

using namespace mlir;

namespace kiln::cpu {

/// What the cost model takes a named height or width to be.
constexpr int64_t kTypicalSide = 256;

/// A half filter is stored transformed in `f16`, which is about five times as far off as `f16`
/// itself. That suits `bf16`, and mixed precision, whose casts are checked; not a model's own
/// `f16`.
static bool canTransform(Value filter) {
  auto cast = skipViews(filter).getDefiningOp<CastOp>();
  return dtypeOf(filter) == DType::F16 ? cast && cast.getChecked()
                                       : widened(dtypeOf(filter)) == DType::F32;
}

/// Larger tiles save more multiplications, but overhang small images and have more weights to
/// stream from memory.
std::optional<int64_t> chooseWinogradTile(ConvOp op, TargetAttr target) {
  Shape filter = shapeOf(op.getFilter());
  if (filter.size() != 4 || filter[2] != 3 || filter[3] != 3 || op.getGroups() != 1 ||
      isWidenedBytes(op.getFilter()) || !canTransform(op.getFilter()) ||
      !comesFromWeights(op.getFilter()) ||
      llvm::any_of(llvm::concat<const int64_t>(op.getStrides(), op.getDilations()),
                   [](int64_t step) { return step != 1; }))
    return std::nullopt;
  // Times are in multiply-adds of one element.
  auto lanes = static_cast<double>(target.lanes(DType::F32));
  // Half weights cost less, but with more of them transformed an artifact would not be halved.
  double timePerWeight = 1.2 * lanes;
  auto estimate = [](const Size &size) { return static_cast<double>(size.estimate(kTypicalSide)); };
  Shape result = shapeOf(op);
  double images = static_cast<double>(result[0].estimate(1));
  double pairs = estimate(filter[0] * filter[1]);
  // Pairs of `bf16` multiply twice as fast, but beside Winograd's method they measure as this.
  double directRate = runMultiple(op, target) > 1 ? 1.4 : 1;
  double directSteps = images * estimate(result[2] * result[3]) / directRate;
  double leastTime = 9 * pairs * std::max(directSteps, timePerWeight);
  std::optional<int64_t> best;
  for (int64_t tile : {2, 4}) {
    double tiles = images * estimate(ceilDiv(result[2], tile) * ceilDiv(result[3], tile));
    auto points = static_cast<double>((tile + 2) * (tile + 2));
    // Transformed tiles stay in the cache where the kernels run in bands.
    bool isNear = fitsBesideBands(
        static_cast<int64_t>(points * pairs) * byteWidth(dtypeOf(op.getFilter())), target);
    double timePerTransformed = (isNear ? 1 : 3) * lanes;
    double time = points * (pairs * std::hypot(tiles, timePerWeight) +
                            tiles * estimate(filter[0] + filter[1]) * timePerTransformed);
    if (time < 0.9 * leastTime) {
      leastTime = time;
      best = tile;
    }
  }
  return best;
}

/// Makes transformed filters `f16`, and gives what each was divided by to fit. The transforms would
/// magnify the rounding of `bf16` too far.
static Value narrowFilters(Graph &graph, Value &filters) {
  Value largest = graph.reduce(Combiner::Max, graph.map(Function::Abs, filters), {1, 2});
  Value scales =
      graph.map(Function::Max, {largest, graph.constant(FLT_MIN, shapeOf(largest), DType::F32)});
  Value scaled = graph.map(Function::Div, {filters, graph.broadcast(scales, shapeOf(filters))});
  filters = graph.cast(scaled, DType::F16);
  return scales;
}

Value convolveByWinograd(Graph &graph, ConvOp op, Value input, int64_t tile) {
  Shape result = channelsLastShape(op);
  int64_t points = (tile + 2) * (tile + 2);
  auto transform = [&](Value images, const Size &count, bool isFilter) {
    Type type = graph.type({count, points, shapeOf(images).back()}, DType::F32);
    return ToWinogradOp::create(graph.builder, graph.location, type, images, tile, isFilter);
  };
  Shape before{0, op.getPadding()[0], op.getPadding()[1], 0};
  Shape after = before;
  Size tiles = result[0];
  for (int dim : {1, 2}) {
    after[dim] += ceilDiv(result[dim], tile) * tile - result[dim];
    tiles *= ceilDiv(result[dim], tile);
  }
  Value lhs =
      graph.permute(transform(graph.padWithZeros(input, before, after), tiles, false), {1, 0, 2});
  lhs = graph.reshape(lhs, {points, tiles, 1, shapeOf(input).back()});
  Value filter = transform(channelsLastFilter(graph, op), result.back(), true);
  Value scales = isHalf(dtypeOf(input)) ? narrowFilters(graph, filter) : nullptr;
  filter = graph.permute(filter, {1, 0, 2});
  Value products =
      exec::RowMatmulOp::create(graph.builder, graph.location, lhs, filter, DType::F32);
  Value sums = FromWinogradOp::create(graph.builder, graph.location, graph.type(result, DType::F32),
                                      graph.permute(products, {1, 0, 2}), input, filter, tile);
  if (!scales)
    return sums;
  return graph.map(Function::Mul,
                   {sums, graph.broadcast(graph.reshape(scales, result.back()), result)});
}

bool ToWinogradOp::rereads(OpOperand &) { return true; }
bool FromWinogradOp::rereads(OpOperand &operand) { return seldomReads(operand); }
bool FromWinogradOp::seldomReads(OpOperand &operand) { return &operand != &getInputMutable(); }

static bool isImages(Value value) {
  return rankOf(value) == 4 && widened(dtypeOf(value)) == DType::F32;
}

static LogicalResult verifyTiles(Operation *op, Value images, Value tiles, int64_t tile,
                                 int64_t border) {
  Constraints constraints(op);
  if (!constraints.need(tile == 2 || tile == 4, "tiles of 2 or 4")
           .need(isImages(images), "f32 or half images of rank 4"))
    return failure();
  Shape shape = shapeOf(images);
  Size count = shape[0] * ceilDiv(shape[1] - border, tile) * ceilDiv(shape[2] - border, tile);
  return constraints.need(dtypeOf(tiles) == DType::F32 &&
                              shapeOf(tiles) == Shape{count, (tile + 2) * (tile + 2), shape[3]},
                          "tiles that fit its images");
}

LogicalResult ToWinogradOp::verify() { return verifyTiles(*this, getInput(), *this, getTile(), 2); }

LogicalResult FromWinogradOp::verify() {
  if (failed(verifyTiles(*this, *this, getInput(), getTile(), 0)))
    return failure();
  Shape result = shapeOf(getType()), image = shapeOf(getImage());
  return Constraints(*this).need(
      isImages(getImage()) && image[0] == result[0] && dtypeOf(getType()) == DType::F32 &&
          widened(dtypeOf(getFilter())) == DType::F32 &&
          shapeOf(getFilter()) == Shape{shapeOf(getInput())[1], result[3], image[3]},
      "an image and a filter that fit its result");
}

} // namespace kiln::cpu
