#include "passes/targets/common/Layout.h"

#include "dialects/kiln/Indexing.h"
#include "passes/exec/Passes.h"
#include "passes/graph/Functions.h"
#include "passes/graph/Rewrites.h"
#include "passes/graph/Views.h"
#include "passes/targets/common/ByteWeights.h"

using namespace mlir;

namespace kiln {
namespace {

SmallVector<int64_t> joined(ArrayRef<SmallVector<int64_t>> parts) {
  SmallVector<int64_t> all;
  for (const auto &part : parts)
    all.append(part);
  return all;
}

SmallVector<int64_t> range(int64_t first, int64_t count) {
  return llvm::to_vector(llvm::seq(first, first + count));
}

/// Does the elementwise work after an anchor in the anchor's own shape, as its epilogue.
void sinkRearrangements(func::FuncOp function) {
  // For each anchor's result and each value of its epilogue, when the anchor ran.
  DenseMap<Value, int64_t> times;
  int64_t now = 0;
  function.walk([&](Operation *op) {
    if (op->hasTrait<trait::TakesEpilogue>())
      times[op->getResult(0)] = ++now;
    if (!op->hasTrait<trait::Elementwise>())
      return;
    auto timeOf = [&](Value operand) { return times.lookup(skipRearrangements(operand)); };
    Value view = *llvm::max_element(op->getOperands(),
                                    [&](Value a, Value b) { return timeOf(a) < timeOf(b); });
    int64_t time = timeOf(view);
    if (time == 0)
      return;
    Value source = skipRearrangements(view);
    OpBuilder builder(op);
    Graph graph(builder, op->getLoc());
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return operand == view ? source : undoRearrangements(graph, source, view, operand);
    });
    Value sunk = repeatElementwise(graph, op, operands);
    times[sunk] = time;
    op->getResult(0).replaceAllUsesWith(redoRearrangements(graph, source, view, sunk));
    op->erase();
  });
}

Value lowerMatmul(Graph &graph, MatmulOp op) {
  Shape shape = shapeOf(op);
  Size batch = product(leading(shape, 2));
  Size depth = shapeOf(op.getLhs()).back();
  Value lhs = graph.reshape(op.getLhs(), {batch, shape.end()[-2], 1, depth});
  Value rhs = graph.reshape(graph.transpose(op.getRhs()), {batch, shape.back(), depth});
  return graph.reshape(
      exec::RowMatmulOp::create(graph.builder, graph.location, lhs, rhs, dtypeOf(op)), shape);
}

template <typename Op>
void replaceEach(func::FuncOp function, function_ref<Value(Graph &, Op)> rebuild) {
  function.walk([&](Op op) {
    OpBuilder builder(op);
    Graph graph(builder, op.getLoc());
    if (Value result = rebuild(graph, op); result != op.getResult()) {
      op.replaceAllUsesWith(result);
      op.erase();
    }
  });
}

} // namespace

LogicalResult adoptTarget(ModuleOp module, llvm::Expected<exec::Target> target, StringRef pass) {
  if (!target)
    return module.emitError(toString(target.takeError()));
  if (exec::targetOf(module) || exec::isFused(module))
    return module.emitError() << "--" << pass << " needs a graph that no back end has laid out";
  if (failed(flattenGraph(module, pass)))
    return failure();
  module->setAttr(exec::kTarget, *target);
  return success();
}

void layOut(func::FuncOp function, LowerConv lowerConv, AdaptMatmul adapt) {
  scaleProductsOfByteWeights(function);
  lowerConvolutions(function, lowerConv);
  replaceEach<MatmulOp>(function, lowerMatmul);
  tidyViews(function);
  replaceEach<exec::RowMatmulOp>(function, adapt);
  sinkRearrangements(function);
  tidyViews(function);
}

Value castBeneathViews(Graph &graph, Value value, DType dtype) {
  if (dtypeOf(value) == dtype)
    return value;
  return beneathViews(graph, value, [&](Value source) { return graph.cast(source, dtype); });
}

Value multiplyWidened(Graph &graph, exec::RowMatmulOp op) {
  Value lhs = castBeneathViews(graph, op.getLhs(), dtypeOf(op));
  return exec::RowMatmulOp::create(graph.builder, graph.location, lhs,
                                   graph.cast(op.getRhs(), dtypeOf(op)), dtypeOf(op));
}

Value padToMultiple(Graph &graph, Value value, int64_t unit) {
  Shape before(rankOf(value)), after = before;
  Size length = shapeOf(value).back();
  after.back() = ceilDiv(length, unit) * unit - length;
  return graph.padWithZeros(value, before, after);
}

Shape channelsLastShape(ConvOp op) {
  Shape shape = shapeOf(op);
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return shape;
}

Value windowsOf(Graph &graph, ConvOp op, Value input) {
  int64_t spatial = rankOf(input) - 2;
  Shape padding(spatial + 2);
  llvm::copy(op.getPadding(), padding.begin() + 1);
  Value windows = graph.padWithZeros(input, padding, padding);
  for (int64_t i = 0; i < spatial; ++i)
    windows = graph.window(windows, i + 1, shapeOf(op)[i + 2], shapeOf(op.getFilter())[i + 2],
                           op.getStrides()[i], op.getDilations()[i]);
  return graph.permute(windows,
                       joined({range(0, spatial + 1), range(spatial + 2, spatial), {spatial + 1}}));
}

Value channelsLastFilter(Graph &graph, ConvOp op) {
  return graph.permute(op.getFilter(), joined({{0}, range(2, rankOf(op) - 2), {1}}));
}

Value multiplyWindows(Graph &graph, ConvOp op, Value windows, Value filter, bool joinsTaps) {
  Shape result = channelsLastShape(op), filters = shapeOf(filter);
  Size groups = op.getGroups(), pixels = product(leading(result));
  Size taps = product(ArrayRef(filters).drop_front().drop_back()), channels = filters.back();
  Value lhs;
  if (joinsTaps) {
    Size rows = product(ArrayRef(filters).drop_front().drop_back(2));
    lhs = graph.reshape(windows, {1, pixels, rows, filters.end()[-2] * channels});
  } else {
    lhs = graph.permute(graph.reshape(windows, {pixels, taps, groups, channels}), {2, 0, 1, 3});
  }
  Value rhs = graph.reshape(filter, {groups, floorDiv(filters[0], groups), taps * channels});
  Value products = exec::RowMatmulOp::create(graph.builder, graph.location, lhs, rhs, dtypeOf(op));
  return graph.reshape(graph.permute(products, {1, 0, 2}), result);
}

bool isDepthwise(ConvOp op) {
  Shape filter = shapeOf(op.getFilter());
  return op.getGroups() != 1 && filter[0] == op.getGroups() && filter[1] == 1;
}

Value convolveDepthwise(Graph &graph, ConvOp op, Value windows) {
  int64_t spatial = rankOf(op) - 2;
  Value taps = graph.permute(op.getFilter(), joined({range(2, spatial), {1, 0}}));
  taps = graph.cast(taps, dtypeOf(windows));
  Shape shape = shapeOf(windows);
  taps = graph.broadcast(graph.reshape(taps, ArrayRef(shape).take_back(spatial + 1)), shape);
  Value sums = graph.reduce(Combiner::Sum, graph.map(Function::Mul, {windows, taps}),
                            range(spatial + 1, spatial));
  return graph.reshape(sums, channelsLastShape(op));
}

} // namespace kiln
