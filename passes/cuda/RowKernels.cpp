// Softmax and normalisation. A group of threads takes a row, and combines by warp shuffles.

#include "dialects/kiln/Functions.h"
#include "passes/codegen/Accumulators.h"
#include "passes/cuda/Schedules.h"

#include <cmath>

using namespace mlir;

namespace kiln::cuda {
namespace {

/// The elements that a thread takes of a long row, and the most that it keeps in registers.
constexpr int64_t kUsualElements = 16, kMostElements = 32;
constexpr int64_t kMostVectors = 8;

/// A row is read once if it fits the group's registers, and else again in each pass.
class Row {
public:
  using Mapping = std::function<Value(const Number &)>;

  Row(Block &block, Value input)
      : length(shapeOf(input).back()), dtype(widened(dtypeOf(input))), block(block), input(input),
        width(std::max(widthDividing(length, dtype),
                       widthDividing(length, dtypeOf(block.kernel.value)))),
        vectors(floorDiv(length, width)), group(block, leading(shapeOf(input)), groupSize()) {
    block.count *= less(0, length);
    int64_t turns = ceilDiv(vectors, group.size).upperBound().value_or(INT64_MAX);
    if (turns <= kMostVectors && turns * width <= kMostElements)
      for (int64_t turn : llvm::seq(turns))
        held.push_back(read(block.clamped(numberIn(turn), vectors)));
  }

  /// Replaces each element.
  void update(const Mapping &mapping) {
    for (Value &vector : held)
      vector = mapping(block.number(vector));
    updates.push_back(mapping);
  }

  Number combine(Combiner combiner, const Mapping &term = [](const Number &x) { return x; }) {
    Arithmetic &arithmetic = block.arithmetic;
    DType sumType = accumulatorOf(combiner, dtype, ceilDiv(vectors, group.size));
    auto add = [&](Value sum, Value vector) {
      Value next = arithmetic.convert(term(block.number(vector)), dtype, sumType);
      return arithmetic.apply(functionOf(combiner), sumType, {sum, next});
    };
    Value sum = block.emitter.splat(arithmetic.identity(combiner, sumType), width);
    if (held.empty())
      sum =
          group.share(vectors, sum, [&](auto &&i, Value carried) { return add(carried, read(i)); });
    for (auto [turn, vector] : llvm::enumerate(held))
      sum = block.emitter.choose(block.emitter.holds(less(numberIn(turn), vectors)),
                                 add(sum, vector), sum);
    sum = arithmetic.convert(arithmetic.fold(combiner, sumType, sum), sumType, dtype);
    return block.number(group.combine(combiner, dtype, sum));
  }

  /// Gives each element to the kernel's epilogue.
  void store() {
    auto finish = [&](const Size &number, Value vector) {
      Run run = block.runAt(number, length, width);
      Evaluator(block, run.lanes)
          .storeResult(appended(group.index, run.position),
                       block.arithmetic.convert(vector, dtype, dtypeOf(input)));
    };
    block.emitter.when(group.isActive, [&] {
      if (held.empty())
        group.share(vectors, [&](const Size &i) { finish(i, read(i)); });
      for (size_t turn = 0; turn < held.size(); ++turn)
        block.emitter.when(less(numberIn(turn), vectors), [&] {
          finish(block.emitter.name(numberIn(turn), vectors), held[turn]);
        });
    });
  }

  const Size length;
  const DType dtype;

private:
  int64_t groupSize() const {
    int64_t count = std::max<int64_t>(vectors.estimate(), 1);
    int64_t perThread = std::min(kUsualElements / width, kMostVectors);
    int64_t wanted = std::max<int64_t>(std::min(count, kWarpSize), count / perThread);
    return std::min<int64_t>(llvm::PowerOf2Ceil(wanted), kMostThreads);
  }

  Size numberIn(size_t turn) const { return Size(turn) * group.size + group.member; }

  Value read(const Size &number) {
    Run run = block.runAt(number, length, width);
    Value vector = Evaluator(block, run.lanes).at(input, appended(group.index, run.position));
    for (const Mapping &mapping : updates)
      vector = mapping(block.number(vector));
    return vector;
  }

  Block &block;
  Value input;
  int64_t width;
  Size vectors;
  Group group;
  Emitter::Values held;
  SmallVector<Mapping> updates;
};

} // namespace

void emitSoftmax(Block &block, SoftmaxOp op) {
  Row row(block, op.getInput());
  Number largest = row.combine(Combiner::Max);
  Number allMasked = largest.equals(-INFINITY);
  if (op.getSafe())
    largest = allMasked.select(largest.like(0), largest);
  row.update([&](const Number &x) {
    return block.arithmetic.apply(Function::Exp, row.dtype, Value(x - largest));
  });
  Number factor = largest.like(1) / row.combine(Combiner::Sum);
  if (op.getSafe())
    factor = allMasked.select(factor.like(0), factor);
  row.update([&](const Number &x) { return x * factor; });
  row.store();
}

void emitNormalize(Block &block, NormalizeOp op) {
  Row row(block, op.getInput());
  Number length = block.number(
      block.arithmetic.convert(block.emitter.evaluate(row.length), DType::I64, row.dtype));
  // The mean comes off before squaring, so that a large one does not swamp the variance.
  if (op.getCentered())
    row.update([mean = row.combine(Combiner::Sum) / length](const Number &x) { return x - mean; });
  Value variance = row.combine(Combiner::Sum, [](const Number &x) { return x * x; }) / length +
                   op.getEpsilon().convertToDouble();
  Number factor =
      length.like(1) / block.number(block.arithmetic.apply(Function::Sqrt, row.dtype, variance));
  row.update([&](const Number &x) { return x * factor; });
  row.store();
}

} // namespace kiln::cuda
