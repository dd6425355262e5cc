// Reductions, which include pooling and depthwise convolution. A group of threads shares the terms
// of one result, or of one vector of results. Where that would leave most of the GPU idle, a first
// launch combines segments of the terms, and a second those.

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
/// With more, it takes longer than a second launch does.
constexpr int64_t kMostTerms = 32;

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

  /// As its schedule cuts it.
  explicit Vectors(const Kernel &kernel)
      : Vectors(kernel.anchorAs<ReduceOp>(), kernel.scheduleAs<ReduceAttr>().getDim(),
                kernel.scheduleAs<ReduceAttr>().getLanes()) {}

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
  explicit Reduction(ThreadBlock &block)
      : Vectors(block.kernel), block(block), op(block.kernel.anchorAs<ReduceOp>()) {}

  void emitWhole() {
    auto schedule = block.kernel.scheduleAs<ReduceAttr>();
    Group group(block, results, schedule.getGroup(), schedule.getThreads());
    Size count = product(terms);
    sumType = accumulatorOf(op.getCombiner(), dtypeOf(op), ceilDiv(count, group.size));
    Value sum = identity(width);
    auto add = [&](const Size &term, Value carried) { return addTerm(group.index, term, carried); };
    if (schedule.getUnrolled())
      for (int64_t term = 0; term < count.constantTerm(); ++term)
        sum = add(term, sum);
    else
      sum = group.share(count, sum, add);
    storeResult(group, combine(group, sum));
  }

  void emitSegments() {
    Segments segments = cut();
    Shape shape = appended({segments.count}, results);
    Group group(block, shape, unit(), threadsFor(product(shape), unit(), block.target));
    Size segment = group.index.front();
    Index result(ArrayRef(group.index).drop_front());
    Value sum =
        group.share(segments.lengthOf(segment), identity(width), [&](auto &&i, Value carried) {
          Size term = block.emitter.name(segment * segments.length + i, segments.total);
          return addTerm(result, term, carried);
        });
    sum = combine(group, sum);
    block.emitter.when(both(group.isActive, equal(group.member, 0)), [&] {
      Run run = placeOf(segment, result);
      block.arithmetic.store(sumType, sum, partialSums, run.position, run.lanes);
    });
  }

  void emitTotals() {
    Segments segments = cut();
    Group group(block, results, kWarpSize, threadsFor(product(results), kWarpSize, block.target));
    Value sum = group.share(segments.count, identity(resultWidth()), [&](auto &&i, Value carried) {
      Run run = placeOf(i, group.index);
      return add(carried, block.arithmetic.load(sumType, partialSums, run.position, run.lanes));
    });
    storeResult(group, group.combine(op.getCombiner(), sumType, sum));
  }

private:
  int64_t resultWidth() const { return runsAlongTerms ? 1 : width; }
  /// The threads that share a segment. Alone, a thread's neighbours take the next results.
  int64_t unit() const {
    return runsAlongTerms || product(results).estimate() < kWarpSize ? kWarpSize : 1;
  }

  Segments cut() {
    Segments segments(product(results), product(terms), unit(), block.target);
    sumType = accumulatorOf(op.getCombiner(), dtypeOf(op), ceilDiv(segments.length, unit()));
    partialSums = block.allocateScratch(segments.count * product(results) * resultWidth() *
                                        byteWidth(sumType));
    return segments;
  }

  Run placeOf(const Size &segment, const Index &result) const {
    Size number = segment * product(results) + linearize(result, results);
    return runFrom(number * resultWidth(), resultWidth());
  }

  Value identity(int64_t lanes) {
    return block.emitter.splat(block.arithmetic.identity(op.getCombiner(), sumType), lanes);
  }

  Value add(Value sum, Value term) {
    return block.arithmetic.apply(functionOf(op.getCombiner()), sumType, {sum, term});
  }

  Value combine(const Group &group, Value sum) {
    if (runsAlongTerms)
      sum = block.arithmetic.fold(op.getCombiner(), sumType, sum);
    return group.combine(op.getCombiner(), sumType, sum);
  }

  void storeResult(const Group &group, Value sum) {
    block.emitter.when(both(group.isActive, equal(group.member, 0)), [&] {
      Index index = group.index;
      Lanes lanes = runsAlongTerms ? Lanes() : spread(index);
      ElementEmitter(block, lanes)
          .storeResults(index, block.arithmetic.convert(sum, sumType, dtypeOf(op)));
    });
  }

  /// Turns an index that counts vectors into one that counts elements.
  Lanes spread(Index &index) const {
    if (width == 1)
      return {};
    Run run = block.runAt(index[vectorDim], input[vectorDim], width);
    index[vectorDim] = run.position;
    return run.lanes;
  }

  Value addTerm(const Index &result, const Size &number, Value sum) {
    Index index = delinearize(number, terms);
    for (auto [position, ofResult] : llvm::zip_equal(index, result))
      position += ofResult;
    Lanes lanes = spread(index);
    Value term = ElementEmitter(block, lanes).at(op.getInput(), index);
    return add(sum, block.arithmetic.convert(term, dtypeOf(op), sumType));
  }

  ThreadBlock &block;
  ReduceOp op;
  DType sumType = DType::F32;
  Value partialSums;
};

Steps stepsOf(const Kernel &kernel) {
  Vectors vectors(kernel);
  int64_t group = kernel.scheduleAs<ReduceAttr>().getGroup();
  Size isCut = both(less(kMostTerms * group, product(vectors.terms)),
                    less(product(vectors.results) * group,
                         targetOf(kernel).multiprocessors() * kMostThreads / 2));
  Steps steps;
  auto add = [&](void (Reduction::*emit)(), const Size &runs) {
    if (runs != 0)
      steps.push_back([=](ThreadBlock &block) {
        (Reduction(block).*emit)();
        block.count *= runs;
      });
  };
  add(&Reduction::emitWhole, negate(isCut));
  add(&Reduction::emitSegments, isCut);
  add(&Reduction::emitTotals, isCut);
  return steps;
}

} // namespace

const KernelKind kReduce{listSchedules, stepsOf};

} // namespace kiln::cuda
