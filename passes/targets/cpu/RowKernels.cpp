// Softmax and normalisation.

#include "passes/targets/common/Accumulators.h"
#include "passes/targets/common/Approximations.h"
#include "passes/targets/common/RowArithmetic.h"
#include "passes/targets/cpu/KernelKinds.h"
#include "passes/targets/cpu/Row.h"

using namespace mlir;

namespace kiln::cpu {

Number Row::at(const Size &i, const Lanes &lanes) const {
  Number x = task.arithmetic.number(source ? source(i, lanes)
                                           : task.arithmetic.load(dtype, memory, i, lanes));
  for (const Mapping &mapping : updates)
    x = mapping(x);
  return x;
}

/// The maximum skips NaN, which takes one instruction and not four.
Number Row::combine(Combiner combiner, const Emitter::Span &span, const Mapping &term) const {
  Arithmetic &arithmetic = task.arithmetic;
  Value start = task.emitter.splat(arithmetic.identity(combiner, dtype), width);
  Value parts = task.emitter.vectorLoop(span, width, start, [&](auto &&i, auto &&lanes, Value sum) {
    Number x = at(i, lanes);
    if (source || !updates.empty())
      arithmetic.store(dtype, x, memory, i, lanes);
    Number before = arithmetic.number(sum), next = term(x);
    return combiner == Combiner::Sum ? before + next : (before < next).select(next, before);
  });
  return arithmetic.number(arithmetic.fold(combiner, dtype, parts));
}

Number Row::combine(Combiner combiner, const Mapping &term) {
  constexpr int64_t kBlock = 1024;
  Arithmetic &arithmetic = task.arithmetic;
  DType wide = accumulatorOf(combiner, dtype, length);
  auto addBlock = [&](const Size &block, ValueRange total) {
    Emitter::Span span(length, block * kBlock, min(length - block * kBlock, kBlock));
    Value sum = arithmetic.convert(combine(combiner, span, term), dtype, wide);
    return Emitter::Values{arithmetic.number(total[0]) + arithmetic.number(sum)};
  };
  Value total = wide == dtype ? combine(combiner, length, term)
                              : task.emitter.loop(ceilDiv(length, kBlock),
                                                  arithmetic.identity(combiner, wide), addBlock)[0];
  source = nullptr;
  updates.clear();
  return arithmetic.number(arithmetic.convert(total, wide, dtype));
}

Number Row::count() const {
  Value elements = task.emitter.evaluate(length);
  return task.arithmetic.number(task.arithmetic.convert(elements, DType::I64, dtype));
}

Number Row::expOfNegative(const Number &x) const {
  if (dtype == DType::F32)
    return approximateExpOfNegative(x);
  return task.arithmetic.number(task.arithmetic.apply(Function::Exp, dtype, Value(x)));
}

Number Row::sqrt(const Number &x) const {
  return task.arithmetic.number(task.arithmetic.apply(Function::Sqrt, dtype, Value(x)));
}

void Row::finish(const Index &index) const {
  DType resultType = dtypeOf(task.kernel.anchor->getResult(0));
  task.emitter.vectorLoop(length, width, [&](const Size &i, const Lanes &lanes) {
    Value result = task.arithmetic.convert(at(i, lanes), dtype, resultType);
    ElementEmitter(task, lanes).storeResults(appended(index, i), result);
  });
}

static void emitRows(Task &task) {
  Value input = task.kernel.anchor->getOperand(0);
  Shape shape = shapeOf(input);
  DType dtype = widened(dtypeOf(input));
  Value memory = task.allocate(shape.back() * byteWidth(dtype));
  task.forEach(leading(shape), shape.back(), [&](const Index &index) {
    Row row(task, memory, shape.back(), dtype, task.lanes(),
            [&](const Size &i, const Lanes &lanes) {
              return ElementEmitter(task, lanes).at(input, appended(index, i));
            });
    rows::transform(row, task.kernel.anchor);
    row.finish(index);
  });
}

const KernelKind kRows{lastDimensionSchedules, emitRows};

} // namespace kiln::cpu
