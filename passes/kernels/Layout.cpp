#include "passes/kernels/Layout.h"

#include "passes/graph/Editing.h"
#include "passes/graph/Rewrites.h"
#include "passes/graph/Views.h"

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

} // namespace

void layOut(func::FuncOp function, LowerConv lowerConv, LowerMatmul lowerMatmul) {
  lowerConvolutions(function, lowerConv);
  function.walk([&](MatmulOp op) {
    OpBuilder builder(op);
    Graph graph(builder, op.getLoc());
    op.replaceAllUsesWith(lowerMatmul(graph, op));
    op.erase();
  });
  tidyViews(function);
  sinkRearrangements(function);
  tidyViews(function);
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

Value tapsOf(Graph &graph, Value filter) {
  return graph.permute(filter, joined({range(2, rankOf(filter) - 2), {1, 0}}));
}

bool isDepthwise(ConvOp op) {
  Shape filter = shapeOf(op.getFilter());
  return op.getGroups() != 1 && filter[0] == op.getGroups() && filter[1] == 1;
}

Value convolveDepthwise(Graph &graph, ConvOp op, Value windows) {
  int64_t spatial = rankOf(op) - 2;
  Value taps = graph.cast(tapsOf(graph, op.getFilter()), dtypeOf(windows));
  Shape shape = shapeOf(windows);
  taps = graph.broadcast(graph.reshape(taps, ArrayRef(shape).take_back(spatial + 1)), shape);
  Value sums = graph.reduce(Combiner::Sum, graph.map(Function::Mul, {windows, taps}),
                            range(spatial + 1, spatial));
  return graph.reshape(sums, channelsLastShape(op));
}

} // namespace kiln
