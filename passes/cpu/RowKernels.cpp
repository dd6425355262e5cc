// Softmax and normalisation. Each reads a row from memory once, and works on a copy in cache.

#include "dialects/kiln/Functions.h"
#include "passes/codegen/Accumulators.h"
#include "passes/codegen/Approximations.h"
#include "passes/cpu/Schedule.h"

#include <cmath>

using namespace mlir;

namespace kiln::cpu {
namespace {

using ElementFunction = function_ref<Value(const Size &, const Lanes &)>;

/// A row of `dtype` in scratch memory.
struct Row {
  Task &task;
  Value memory;
  Size length;
  DType dtype;

  Number load(const Size &i, const Lanes &lanes) const {
    return task.arithmetic.number(task.arithmetic.load(dtype, memory, i, lanes));
  }

  Value store(Value value, const Size &i, const Lanes &lanes) const {
    task.arithmetic.store(dtype, value, memory, i, lanes);
    return value;
  }

  /// The sum or the maximum. A long sum adds up those of its blocks in a wider dtype.
  Number combine(Combiner combiner, ElementFunction element) const {
    constexpr int64_t kBlock = 1024;
    Arithmetic &arithmetic = task.arithmetic;
    DType wide = accumulatorOf(combiner, dtype, length);
    if (wide == dtype)
      return combine(combiner, length, element);
    auto addBlock = [&](const Size &block, ValueRange total) {
      Emitter::Span span(length, block * kBlock, min(length - block * kBlock, kBlock));
      Value sum = arithmetic.convert(combine(combiner, span, element), dtype, wide);
      return Emitter::Values{arithmetic.number(total[0]) + arithmetic.number(sum)};
    };
    Value zero = arithmetic.identity(combiner, wide);
    Value total = task.emitter.loop(ceilDiv(length, kBlock), zero, addBlock)[0];
    return arithmetic.number(arithmetic.convert(total, wide, dtype));
  }

  /// The maximum skips NaN, which takes one instruction and not four.
  Number combine(Combiner combiner, const Emitter::Span &span, ElementFunction element) const {
    Arithmetic &arithmetic = task.arithmetic;
    int64_t width = task.widthFor(length);
    Value start = task.emitter.splat(arithmetic.identity(combiner, dtype), width);
    Value partial =
        task.emitter.vectorLoop(span, width, start, [&](auto &&i, auto &&lanes, Value sum) {
          Number before = arithmetic.number(sum), next = arithmetic.number(element(i, lanes));
          return combiner == Combiner::Sum ? before + next : (before < next).select(next, before);
        });
    return arithmetic.number(arithmetic.fold(combiner, dtype, partial));
  }

  /// Gives each element to the kernel's epilogue.
  void finish(const Index &row, ElementFunction element) const {
    DType resultType = dtypeOf(task.kernel.anchor->getResult(0));
    task.emitter.vectorLoop(length, task.widthFor(length), [&](const Size &i, const Lanes &lanes) {
      Value result = task.arithmetic.convert(element(i, lanes), dtype, resultType);
      Evaluator(task, lanes).storeResult(appended(row, i), result);
    });
  }
};

void forEachRow(Task &task, Value input,
                function_ref<void(const Row &, const Index &, ElementFunction)> body) {
  Shape shape = shapeOf(input);
  DType dtype = widened(dtypeOf(input));
  Row row{task, task.allocate(shape.back() * byteWidth(dtype)), shape.back(), dtype};
  task.forEach(leading(shape), row.length, [&](const Index &index) {
    body(row, index, [&](const Size &i, const Lanes &lanes) {
      return Evaluator(task, lanes).at(input, appended(index, i));
    });
  });
}

} // namespace

Value exponentiateRow(Task &task, Value memory, const Size &length, DType dtype, bool safe,
                      ElementFunction score) {
  Row row{task, memory, length, dtype};
  Number largest = row.combine(
      Combiner::Max, [&](auto &&i, auto &&lanes) { return row.store(score(i, lanes), i, lanes); });
  if (safe)
    largest = largest.equals(-INFINITY).select(largest.like(0), largest);
  Number sum = row.combine(Combiner::Sum, [&](auto &&i, auto &&lanes) {
    Number shifted = row.load(i, lanes) - largest;
    Value power = dtype == DType::F32 ? approximateExpOfNegative(shifted)
                                      : task.arithmetic.apply(Function::Exp, dtype, Value(shifted));
    return row.store(power, i, lanes);
  });
  // An empty or wholly masked row weighs nothing, so its factor must not make a NaN of a zero.
  return sum.equals(0).select(sum, sum.like(1) / sum);
}

void emitSoftmax(Task &task, SoftmaxOp op) {
  forEachRow(task, op.getInput(), [&](const Row &row, const Index &index, ElementFunction input) {
    Number factor = task.arithmetic.number(
        exponentiateRow(task, row.memory, row.length, row.dtype, op.getSafe(), input));
    row.finish(index, [&](auto &&i, auto &&lanes) -> Value { return row.load(i, lanes) * factor; });
  });
}

void emitNormalize(Task &task, NormalizeOp op) {
  Arithmetic &arithmetic = task.arithmetic;
  forEachRow(task, op.getInput(), [&](const Row &row, const Index &index, ElementFunction input) {
    Number length = arithmetic.number(
        arithmetic.convert(task.emitter.evaluate(row.length), DType::I64, row.dtype));
    auto copy = [&](const Size &i, const Lanes &lanes) {
      return row.store(input(i, lanes), i, lanes);
    };
    // The mean comes off before squaring, so that a large one does not swamp the variance.
    Number mean = op.getCentered() ? row.combine(Combiner::Sum, copy) / length : length.like(0);
    Number squares = row.combine(Combiner::Sum, [&](auto &&i, auto &&lanes) -> Value {
      Number x = op.getCentered() ? row.load(i, lanes) - mean : arithmetic.number(copy(i, lanes));
      return x * x;
    });
    Value variance = squares / length + op.getEpsilon().convertToDouble();
    Number factor =
        length.like(1) / arithmetic.number(arithmetic.apply(Function::Sqrt, row.dtype, variance));
    row.finish(index, [&](auto &&i, auto &&lanes) -> Value {
      return (row.load(i, lanes) - mean) * factor;
    });
  });
}

} // namespace kiln::cpu
