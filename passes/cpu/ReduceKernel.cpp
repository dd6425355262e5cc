// Reductions, which include pooling and depthwise convolution.

#include "dialects/kiln/Functions.h"
#include "passes/codegen/Accumulators.h"
#include "passes/cpu/Schedule.h"
#include "passes/graph/Views.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// Windows up to this size are written out without loops.
constexpr int64_t kLargestUnrolledWindow = 25;
constexpr int64_t kWidestSlidingWindow = 11;

class Reduction {
public:
  Reduction(Task &task, ReduceOp op)
      : task(task), emitter(task.emitter), op(op), input(shapeOf(op.getInput())),
        result(shapeOf(op)) {
    for (int64_t dim : op.getDims())
      terms *= input[dim];
    sumType = accumulatorOf(op.getCombiner(), dtypeOf(op), terms);
  }

  void emit() {
    std::optional<int64_t> kept = lastWideDim(false);
    std::optional<int64_t> reduced = lastWideDim(true);
    if (kept && (!reduced || timeAlong(*kept) < timeAlong(*reduced))) {
      std::optional<int64_t> sliding = slidingDimBefore(*kept);
      return sliding ? emitStrips(*sliding, *kept) : emitAcross(*kept);
    }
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

  /// The nearest dimension to `dim` along which neighbouring results may share their inputs.
  std::optional<int64_t> slidingDimBefore(int64_t dim) {
    const Size &width = input[op.getDims().back()];
    // With less overlap, strips save few loads, and read memory in a worse order.
    bool overlaps = llvm::any_of(op->getBlock()->getOps<WindowOp>(), [](WindowOp window) {
      return less(window.getStride() + 1, shapeOf(window).back()) == 1;
    });
    if (!overlaps || !terms.isConstant() || terms == 0 ||
        width.constantTerm() > kWidestSlidingWindow)
      return std::nullopt;
    while (dim-- > 0)
      if (result[dim] != 1)
        return dim;
    return std::nullopt;
  }

  /// As `emitAcross`, for strips of results along `sliding`, which load each input only once.
  void emitStrips(int64_t sliding, int64_t dim) {
    const Size &extent = result[sliding];
    // Half of the registers hold sums, and half hold inputs.
    int64_t length = std::min<int64_t>(task.target.vectorRegisters / 2 - 1, 8);
    if (extent.isConstant())
      length = ceilDiv(extent, ceilDiv(extent, length)).constantTerm();
    auto emitStrip = [&](Index index, const Size &first, int64_t count) {
      emitter.vectorLoop(result[dim], task.widthFor(result[dim]), [&](auto &&i, auto &&lanes) {
        index[dim] = i;
        index[sliding] = first;
        for (Value sum : sumStrip(index, sliding, count, lanes)) {
          finish(index, sum, lanes);
          index[sliding] += 1;
        }
      });
    };
    Shape lines = result;
    lines[sliding] = lines[dim] = 1;
    task.forEach(lines, ceilDiv(result[dim], 8) * extent * terms, [&](const Index &index) {
      emitter.when(less(extent, length),
                   [&] { emitter.loop(extent, [&](const Size &i) { emitStrip(index, i, 1); }); });
      emitter.when(lessOrEqual(length, extent), [&] {
        emitter.loop(ceilDiv(extent, length), [&](const Size &strip) {
          // The last strip overlaps the one before.
          Size first = min(strip * length, extent - length);
          emitStrip(index, emitter.name(first, extent - length + 1), length);
        });
      });
    });
  }

  Emitter::Values sumStrip(const Index &first, int64_t sliding, int64_t count, const Lanes &lanes) {
    ArrayRef<int64_t> dims = op.getDims();
    auto outer = llvm::map_to_vector(dims.drop_back(), [&](int64_t dim) { return input[dim]; });
    Emitter::Values initial(count, start(lanes.width));
    return emitter.loop(product(outer), initial, [&](const Size &line, Emitter::Values sums) {
      Index index = first;
      for (auto [dim, position] : llvm::zip(dims, delinearize(line, outer)))
        index[dim] = position;
      Evaluator evaluator(task, lanes);
      for (int64_t tap = 0; tap < input[dims.back()].constantTerm(); ++tap)
        for (auto [i, sum] : llvm::enumerate(sums)) {
          index[dims.back()] = tap;
          index[sliding] = first[sliding] + i;
          sum = add(evaluator, index, sum);
        }
      return sums;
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
    return add(evaluator, index, sum);
  }

  Value add(Evaluator &evaluator, const Index &index, Value sum) {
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
