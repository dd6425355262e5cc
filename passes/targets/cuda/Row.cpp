#include "passes/targets/cuda/Row.h"

#include "dialects/kiln/Functions.h"
#include "passes/targets/common/Accumulators.h"

using namespace mlir;

namespace kiln::cuda {

Row::Row(const Group &group, Value input, int64_t width)
    : group(group), block(group.block), input(input), length(shapeOf(input).back()),
      dtype(widened(dtypeOf(input))), width(width), vectors(floorDiv(length, width)) {
  constexpr int64_t kMostElements = 32;
  int64_t turns = ceilDiv(vectors, group.size).upperBound().value_or(INT64_MAX);
  if (turns <= kMostVectors && turns * width <= kMostElements)
    for (int64_t turn : llvm::seq(turns))
      held.push_back(read(block.clamped(numberIn(turn), vectors)));
}

void Row::update(const Mapping &mapping) {
  for (Value &vector : held)
    vector = mapping(block.number(vector));
  updates.push_back(mapping);
}

Number Row::combine(Combiner combiner, const Mapping &term) {
  Arithmetic &arithmetic = block.arithmetic;
  DType sumType = accumulatorOf(combiner, dtype, ceilDiv(vectors, group.size));
  auto add = [&](Value sum, Value vector) {
    Value next = arithmetic.convert(term(block.number(vector)), dtype, sumType);
    return arithmetic.apply(functionOf(combiner), sumType, {sum, next});
  };
  Value sum = block.emitter.splat(arithmetic.identity(combiner, sumType), width);
  if (held.empty())
    sum = group.share(vectors, sum, [&](auto &&i, Value carried) { return add(carried, read(i)); });
  for (auto [turn, vector] : llvm::enumerate(held))
    sum = block.emitter.choose(block.emitter.holds(less(numberIn(turn), vectors)), add(sum, vector),
                               sum);
  sum = arithmetic.convert(arithmetic.fold(combiner, sumType, sum), sumType, dtype);
  return block.number(group.combine(combiner, dtype, sum));
}

Number Row::count() const {
  return block.number(block.arithmetic.convert(block.emitter.evaluate(length), DType::I64, dtype));
}

void Row::forEachVector(function_ref<void(const Run &, Value)> body) {
  auto visit = [&](const Size &number, Value vector) {
    body(block.runAt(number, length, width),
         block.arithmetic.convert(vector, dtype, dtypeOf(input)));
  };
  if (held.empty())
    group.share(vectors, [&](const Size &i) { visit(i, read(i)); });
  for (size_t turn = 0; turn < held.size(); ++turn)
    block.emitter.when(less(numberIn(turn), vectors),
                       [&] { visit(block.emitter.name(numberIn(turn), vectors), held[turn]); });
}

void Row::storeResults() {
  forEachVector([&](const Run &run, Value vector) {
    ElementEmitter(block, run.lanes).storeResults(appended(group.index, run.position), vector);
  });
}

Number Row::apply(Function function, Value x) const {
  return block.number(block.arithmetic.apply(function, dtype, x));
}

Value Row::read(const Size &number) {
  Run run = block.runAt(number, length, width);
  Value vector = ElementEmitter(block, run.lanes).at(input, appended(group.index, run.position));
  for (const Mapping &mapping : updates)
    vector = mapping(block.number(vector));
  return vector;
}

} // namespace kiln::cuda
