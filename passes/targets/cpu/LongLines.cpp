#include "passes/targets/cpu/LongLines.h"

#include "dialects/kiln/Functions.h"
#include "dialects/kiln/Graph.h"
#include "passes/targets/common/Accumulators.h"
#include "passes/targets/cpu/Task.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// A shorter part is not worth the further kernels.
constexpr int64_t kLeastPart = 32768;
/// So few results take one or two tasks.
constexpr int64_t kFewLines = 4;

/// What leaves a sum, a maximum or a minimum as it is.
Value identityOf(Graph &graph, Combiner combiner, const Shape &shape, DType dtype) {
  bool isMin = combiner == Combiner::Min;
  int64_t bits = 8 * byteWidth(dtype);
  if (combiner == Combiner::Sum || isFloat(dtype))
    return graph.constant(combiner == Combiner::Sum ? 0
                          : isMin                   ? INFINITY
                                                    : -INFINITY,
                          shape, dtype);
  if (isUnsigned(dtype))
    return graph.integerConstant(isMin ? -1 : 0, shape, dtype);
  return graph.integerConstant(isMin ? llvm::maxIntN(bits) : llvm::minIntN(bits), shape, dtype);
}

/// Splits `dim` into `parts` and the elements of each, which are filled up to one length.
Value cut(Graph &graph, Combiner combiner, Value input, int64_t dim, const Size &parts) {
  Shape shape = shapeOf(input);
  Size each = ceilDiv(shape[dim], parts);
  shape[dim] = parts * each;
  if (shape != shapeOf(input))
    input = graph.insert(identityOf(graph, combiner, shape, dtypeOf(input)), input,
                         Shape(shape.size()), Shape(shape.size(), 1));
  shape[dim] = each;
  shape.insert(shape.begin() + dim, parts);
  return graph.reshape(input, shape);
}

Value inParts(Graph &graph, ReduceOp op) {
  Shape input = shapeOf(op.getInput());
  const int64_t *dim = llvm::find_if(
      op.getDims(), [&](int64_t each) { return less(input[each], kWantedTasks) != 1; });
  if (dim == op.getDims().end() || op.getCombiner() == Combiner::Product ||
      lessOrEqual(product(shapeOf(op)), kFewLines) != 1 ||
      less(product(input), 2 * kLeastPart) == 1)
    return nullptr;
  Size parts = max(min(floorDiv(product(input), kLeastPart), kWantedTasks), 1);
  Value wide = graph.cast(op.getInput(), widened(dtypeOf(op)));
  auto within =
      llvm::map_to_vector(op.getDims(), [&](int64_t each) { return each + (each >= *dim); });
  Value partial =
      graph.reduce(op.getCombiner(), cut(graph, op.getCombiner(), wide, *dim, parts), within);
  return graph.cast(graph.reshape(graph.reduce(op.getCombiner(), partial, *dim), shapeOf(op)),
                    dtypeOf(op));
}

/// Each part is scanned by itself, and then gets the total of those before it.
Value inParts(Graph &graph, ScanOp op) {
  auto dim = static_cast<int64_t>(op.getDim());
  Shape shape = shapeOf(op), lines = shape;
  Size length = std::exchange(lines[dim], 1);
  if (op.getCombiner() != Combiner::Sum || product(lines) != 1 ||
      lessOrEqual(2 * kLeastPart, length) != 1)
    return nullptr;
  Value line = graph.reshape(op.getInput(), length);
  // Each reader has its own, so that this is not stored.
  auto parts = [&] {
    return graph.cast(cut(graph, Combiner::Sum, line, 0, kWantedTasks),
                      runningDTypeOf(dtypeOf(op)));
  };
  Value totals = graph.slice(graph.reduce(Combiner::Sum, parts(), 1), 0, 0, kWantedTasks - 1);
  Value before = graph.scan(Combiner::Sum, graph.padWithZeros(totals, Shape{1, 0}, Shape(2)), 0);
  Value sums = graph.scan(Combiner::Sum, parts(), 1);
  sums = graph.map(Function::Add, {sums, graph.broadcast(before, shapeOf(sums))});
  sums = graph.reshape(graph.cast(sums, dtypeOf(op)), product(shapeOf(sums)));
  return graph.reshape(graph.slice(sums, 0, 0, length), shape);
}

template <typename Op>
void cutEach(func::FuncOp function) {
  function.walk([](Op op) {
    OpBuilder builder(op);
    Graph graph(builder, op.getLoc());
    if (Value result = inParts(graph, op)) {
      op.replaceAllUsesWith(result);
      op.erase();
    }
  });
}

} // namespace

void cutLongLines(func::FuncOp function) {
  cutEach<ReduceOp>(function);
  cutEach<ScanOp>(function);
}

} // namespace kiln::cpu
