// Reductions, which include pooling and depthwise convolution.

#include "dialects/kiln/Functions.h"
#include "passes/cpu/Schedule.h"
#include "passes/graph/Views.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// Sums of more terms than this are kept in `f64`, so that their error does not grow with length.
constexpr int64_t kLongestSingleSum = 1024;
/// Windows up to this size are written out without loops.
constexpr int64_t kLargestUnrolledWindow = 25;

class Reduction {
public:
  Reduction(Task &task, ReduceOp op)
      : task(task), emitter(task.emitter), op(op), input(shapeOf(op.getInput())),
        result(shapeOf(op)), sumType(widened(dtypeOf(op))) {
    for (int64_t dim : op.getDims())
      terms *= input[dim];
    bool isLong = terms.upperBound().value_or(INT64_MAX) > kLongestSingleSum;
    if (op.getCombiner() == Combiner::Sum && isFloat(sumType) && isLong)
      sumType = DType::F64;
  }

  void emit() {
    std::optional<int64_t> kept = lastWideDim(false);
    std::optional<int64_t> reduced = lastWideDim(true);
    if (kept && (!reduced || timeAlong(*kept) < timeAlong(*reduced)))
      return emitAcross(*kept);
    task.forEach(result, terms, [&](const Index &index) {
      Value sum = reduced ? sumAlong(*reduced, index) : sumAll(index, {});
      finish(index, sum, {});
    });
  }

private:
  std::optional<int64_t> lastWideDim(bool isReduced) {
    for (int64_t dim : llvm::reverse(llvm::seq<int64_t>(input.size())))
      if (input[dim] != 1 && llvm::is_contained(op.getDims(), dim) == isReduced)
        return dim;
    return std::nullopt;
  }

  /// A rough time per element when vectors run along `dim`.
  double timeAlong(int64_t dim) {
    Index index = symbolicIndex("#", input);
    int64_t extent = std::max<int64_t>(input[dim].estimate(), 1);
    int64_t vectors = llvm::divideCeil(extent, task.widthFor(input[dim]));
    return static_cast<double>(vectors) / static_cast<double>(extent) +
           static_cast<double>(task.countGathers(op.getInput(), index, index[dim]));
  }

  /// Each lane makes its own result.
  void emitAcross(int64_t dim) {
    int64_t width = task.widthFor(result[dim]);
    Size chunk = max(floorDiv(kTaskWork, max(terms, 1)), 1) * width;
    Shape grid = result;
    grid[dim] = ceilDiv(result[dim], chunk);
    task.forEach(grid, ceilDiv(min(chunk, result[dim]), 4) * terms, [&](Index index) {
      Size start = index[dim] * chunk;
      Emitter::Span span(result[dim], start, min(result[dim] - start, chunk));
      emitter.vectorLoop(span, width, [&](const Size &position, const Lanes &lanes) {
        index[dim] = position;
        finish(index, sumAll(index, lanes), lanes);
      });
    });
  }

  Value sumAll(const Index &index, const Lanes &lanes) {
    return nest(op.getDims(), index, start(lanes.width),
                [&](const Index &at, Value sum) { return add(at, sum, lanes); });
  }

  /// The lanes share one result.
  Value sumAlong(int64_t dim, const Index &index) {
    int64_t width = task.widthFor(input[dim]);
    auto outer = llvm::filter_to_vector(op.getDims(), [&](int64_t other) { return other != dim; });
    Value sums = nest(outer, index, start(width), [&](Index at, Value sum) {
      return emitter.vectorLoop(input[dim], width, sum, [&](auto &&i, auto &&lanes, Value carried) {
        at[dim] = i;
        return add(at, carried, lanes);
      });
    });
    return task.arithmetic.fold(op.getCombiner(), sumType, sums);
  }

  Value nest(ArrayRef<int64_t> dims, Index index, Value sum,
             function_ref<Value(const Index &, Value)> body) {
    if (dims.empty())
      return body(index, sum);
    auto step = [&](const Size &i, Value carried) {
      index[dims.front()] = i;
      return nest(dims.drop_front(), index, carried, body);
    };
    const Size &extent = input[dims.front()];
    if (extent.isConstant() && terms.constant().value_or(INT64_MAX) <= kLargestUnrolledWindow &&
        terms != 0) {
      for (int64_t i = 0; i < extent.constantTerm(); ++i)
        sum = step(i, sum);
      return sum;
    }
    return emitter.loop(extent, sum, [&](const Size &i, ValueRange carried) {
      return Emitter::Values{step(i, carried[0])};
    })[0];
  }

  Value start(int64_t width) {
    return emitter.splat(task.arithmetic.identity(op.getCombiner(), sumType), width);
  }

  Value add(const Index &index, Value sum, const Lanes &lanes) {
    Evaluator evaluator(task, lanes);
    Arithmetic &arithmetic = task.arithmetic;
    MapOp times = mapOf(op.getInput(), Function::Mul);
    if (times && op.getCombiner() == Combiner::Sum && sumType == dtypeOf(op) && isFloat(sumType)) {
      auto factor = [&](int side) {
        return arithmetic.number(evaluator.at(times.getInputs()[side], index));
      };
      return factor(0).mulAdd(factor(1), arithmetic.number(sum));
    }
    Value term = arithmetic.convert(evaluator.at(op.getInput(), index), dtypeOf(op), sumType);
    return arithmetic.apply(functionOf(op.getCombiner()), sumType, {sum, term});
  }

  void finish(const Index &index, Value sum, const Lanes &lanes) {
    Evaluator(task, lanes).storeResult(index, task.arithmetic.convert(sum, sumType, dtypeOf(op)));
  }

  Task &task;
  Emitter &emitter;
  ReduceOp op;
  Shape input;
  Shape result;
  DType sumType;
  Size terms = 1;
};

} // namespace

void emitReduce(Task &task, ReduceOp op) { Reduction(task, op).emit(); }

} // namespace kiln::cpu
