// Reductions, which include pooling and depthwise convolution. A group of threads shares the terms
// of one result, or of one vector of results.

#include "dialects/kiln/Functions.h"
#include "passes/targets/common/Accumulators.h"
#include "passes/targets/cuda/KernelKinds.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// Windows up to this size are written out without a loop.
constexpr int64_t kLargestUnrolledWindow = 25;
/// A thread with fewer terms than this spends most of its time combining.
constexpr int64_t kFewestTerms = 4;

/// A reduction's input, cut into vectors of `width` along `vectorDim`.
struct Vectors {
  Vectors(ReduceOp op, int64_t vectorDim, int64_t width)
      : input(shapeOf(op.getInput())), results(shapeOf(op)), terms(input.size(), 1),
        vectorDim(vectorDim), width(width) {
    for (int64_t dim : op.getDims())
      terms[dim] = input[dim];
    runsAlongTerms = terms[vectorDim] != 1;
    (runsAlongTerms ? terms : results)[vectorDim] = floorDiv(input[vectorDim], width);
  }

  int64_t preferredGroup(TargetAttr target) const {
    int64_t count = product(terms).estimate();
    int64_t wanted = target.multiprocessors() * kMostThreads;
    int64_t size = 1;
    while (runsAlongTerms && size < kWarpSize && 2 * size <= count)
      size *= 2;
    while (size < kMostThreads && product(results).estimate() * size < wanted &&
           count > std::max(kLargestUnrolledWindow, 2 * size * kFewestTerms))
      size *= 2;
    return size;
  }

  Shape input;
  /// These two have the input's rank, and count vectors.
  Shape results, terms;
  int64_t vectorDim, width;
  bool runsAlongTerms;
};

/// Vectors, and neighbouring threads, best run along a dimension that is contiguous in memory.
void addSchedulesAlong(int64_t dim, ReduceOp op, TargetAttr target, Candidates &candidates) {
  Shape input = shapeOf(op.getInput());
  Price gathers = shared([=, source = op.getInput()] {
    Index index = symbolicIndex("#", input);
    return countGathers(source, index, index[dim], 2);
  });
  bool isShortWindow = llvm::is_contained(op.getDims(), dim) && input[dim].estimate() < 8;
  int64_t widest = widthDividing(input[dim], widened(dtypeOf(op)));
  for (int64_t lanes : {widest, int64_t{1}}) {
    Vectors vectors(op, dim, lanes);
    int64_t preferred = vectors.preferredGroup(target);
    for (int64_t group : {preferred, int64_t{1}, kWarpSize, 8 * kWarpSize}) {
      bool unrolls = group == 1 && product(vectors.terms).constant().value_or(INT64_MAX) <=
                                       kLargestUnrolledWindow;
      auto price = [=] {
        bool hasBestLanes = lanes == (gathers() == 0 ? widest : 1);
        return 2 * gathers() + (isShortWindow ? 3 : 0) + (hasBestLanes ? 0 : 0.5) +
               doublingsFrom(preferred, group) / 20;
      };
      candidates.push_back(
          {ReduceAttr::get(target.getContext(), dim, lanes, group,
                           threadsFor(product(vectors.results), group, target), unrolls),
           price});
    }
  }
}

Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  auto op = kernel.anchorAs<ReduceOp>();
  Candidates candidates;
  for (int64_t dim : llvm::reverse(llvm::seq(rankOf(op))))
    if (shapeOf(op.getInput())[dim] != 1 || (dim == 0 && candidates.empty()))
      addSchedulesAlong(dim, op, target, candidates);
  return candidates;
}

class Reduction : Vectors {
public:
  Reduction(ThreadBlock &block, ReduceOp op, ReduceAttr schedule)
      : Vectors(op, schedule.getDim(), schedule.getLanes()), block(block), op(op),
        schedule(schedule) {}

  void emit() {
    Group group(block, results, schedule.getGroup(), schedule.getThreads());
    Size count = product(terms);
    sumType = accumulatorOf(op.getCombiner(), dtypeOf(op), ceilDiv(count, group.size));

    Value sum = block.emitter.splat(block.arithmetic.identity(op.getCombiner(), sumType), width);
    auto add = [&](const Size &term, Value carried) { return addTerm(group, term, carried); };
    if (schedule.getUnrolled())
      for (int64_t term = 0; term < count.constantTerm(); ++term)
        sum = add(term, sum);
    else
      sum = group.share(count, sum, add);
    if (runsAlongTerms)
      sum = block.arithmetic.fold(op.getCombiner(), sumType, sum);
    sum = group.combine(op.getCombiner(), sumType, sum);

    block.emitter.when(both(group.isActive, equal(group.member, 0)), [&] {
      Index index = group.index;
      Lanes lanes = runsAlongTerms ? Lanes() : spread(index);
      ElementEmitter(block, lanes)
          .storeResults(index, block.arithmetic.convert(sum, sumType, dtypeOf(op)));
    });
  }

private:
  /// Turns an index that counts vectors into one that counts elements.
  Lanes spread(Index &index) const {
    if (width == 1)
      return {};
    Run run = block.runAt(index[vectorDim], input[vectorDim], width);
    index[vectorDim] = run.position;
    return run.lanes;
  }

  Value addTerm(const Group &group, const Size &number, Value sum) {
    Index index = delinearize(number, terms);
    for (auto [position, ofResult] : llvm::zip_equal(index, group.index))
      position += ofResult;
    Lanes lanes = spread(index);
    Value term = ElementEmitter(block, lanes).at(op.getInput(), index);
    return block.arithmetic.apply(functionOf(op.getCombiner()), sumType,
                                  {sum, block.arithmetic.convert(term, dtypeOf(op), sumType)});
  }

  ThreadBlock &block;
  ReduceOp op;
  ReduceAttr schedule;
  DType sumType;
};

void emit(ThreadBlock &block) {
  Reduction(block, block.kernel.anchorAs<ReduceOp>(), block.kernel.scheduleAs<ReduceAttr>()).emit();
}

} // namespace

const KernelKind kReduce{listSchedules, oneStep<emit>};

} // namespace kiln::cuda
