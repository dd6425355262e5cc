// Softmax and normalisation. A group of threads takes a row, and combines by warp shuffles.

#include "dialects/kiln/Functions.h"
#include "passes/targets/common/Accumulators.h"
#include "passes/targets/common/RowArithmetic.h"
#include "passes/targets/cuda/KernelKinds.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// The elements that a thread takes of a long row, and the most that it keeps in registers.
constexpr int64_t kUsualElements = 16, kMostElements = 32;
constexpr int64_t kMostVectors = 8;

Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  Value input = kernel.anchor->getOperand(0);
  Size length = shapeOf(input).back();
  int64_t lanes = std::max(widthDividing(length, widened(dtypeOf(input))),
                           widthDividing(length, dtypeOf(kernel.results[0].value)));
  int64_t vectors = std::max<int64_t>(floorDiv(length, lanes).estimate(), 1);
  int64_t perThread = std::min(kUsualElements / lanes, kMostVectors);
  int64_t wanted = std::max<int64_t>(std::min(vectors, kWarpSize), vectors / perThread);
  return rowSchedules(product(leading(shapeOf(input))), lanes,
                      std::min<int64_t>(llvm::PowerOf2Ceil(wanted), kMostThreads),
                      {4, kWarpSize, 4 * kWarpSize}, target);
}

/// The `Row` of RowArithmetic.h. It is read once if it fits the group's registers, and else again
/// in each pass.
class Row {
public:
  using Element = Number;
  using Mapping = std::function<Number(const Number &)>;

  Row(ThreadBlock &block, Value input, RowsAttr schedule)
      : length(shapeOf(input).back()), dtype(widened(dtypeOf(input))), block(block), input(input),
        width(schedule.getLanes()), vectors(floorDiv(length, width)),
        group(block, leading(shapeOf(input)), schedule) {
    block.count *= less(0, length);
    int64_t turns = ceilDiv(vectors, group.size).upperBound().value_or(INT64_MAX);
    if (turns <= kMostVectors && turns * width <= kMostElements)
      for (int64_t turn : llvm::seq(turns))
        held.push_back(read(block.clamped(numberIn(turn), vectors)));
  }

  void update(const Mapping &mapping) {
    for (Value &vector : held)
      vector = mapping(block.number(vector));
    updates.push_back(mapping);
  }

  Number combine(Combiner combiner, const Mapping &term) {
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

  Number count() const {
    return block.number(
        block.arithmetic.convert(block.emitter.evaluate(length), DType::I64, dtype));
  }
  Number expOfNegative(const Number &x) const { return apply(Function::Exp, x); }
  Number sqrt(const Number &x) const { return apply(Function::Sqrt, x); }

  /// Gives each element to the kernel's epilogue.
  void store() {
    auto finish = [&](const Size &number, Value vector) {
      Run run = block.runAt(number, length, width);
      ElementEmitter(block, run.lanes)
          .storeResults(appended(group.index, run.position),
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

private:
  Number apply(Function function, Value x) const {
    return block.number(block.arithmetic.apply(function, dtype, x));
  }

  Size numberIn(size_t turn) const { return Size(turn) * group.size + group.member; }

  Value read(const Size &number) {
    Run run = block.runAt(number, length, width);
    Value vector = ElementEmitter(block, run.lanes).at(input, appended(group.index, run.position));
    for (const Mapping &mapping : updates)
      vector = mapping(block.number(vector));
    return vector;
  }

  Size length;
  DType dtype;
  ThreadBlock &block;
  Value input;
  int64_t width;
  Size vectors;
  Group group;
  Emitter::Values held;
  SmallVector<Mapping> updates;
};

void emit(ThreadBlock &block) {
  Row row(block, block.kernel.anchor->getOperand(0), block.kernel.scheduleAs<RowsAttr>());
  rows::transform(row, block.kernel.anchor);
  row.store();
}

} // namespace

const KernelKind kRows{listSchedules, oneStep<emit>};

} // namespace kiln::cuda
