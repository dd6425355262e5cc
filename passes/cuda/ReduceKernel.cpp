// Reductions, which include pooling and depthwise convolution. A group of threads shares the terms
// of one result, or of one vector of results.

#include "dialects/kiln/Functions.h"
#include "passes/codegen/Accumulators.h"
#include "passes/cuda/Schedules.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// Windows up to this size are written out without a loop.
constexpr int64_t kLargestUnrolledWindow = 25;
/// A thread with fewer terms than this spends most of its time combining.
constexpr int64_t kFewestTerms = 4;

class Reduction {
public:
  Reduction(Block &block, ReduceOp op)
      : block(block), op(op), input(shapeOf(op.getInput())), results(shapeOf(op)),
        terms(input.size(), 1), sumType(widened(dtypeOf(op))) {
    for (int64_t dim : op.getDims())
      terms[dim] = input[dim];
    chooseVectors();
  }

  void emit() {
    Group group(block, results, chooseGroupSize());
    Size count = product(terms);
    sumType = accumulatorOf(op.getCombiner(), dtypeOf(op), ceilDiv(count, group.size));

    Value sum = block.emitter.splat(block.arithmetic.identity(op.getCombiner(), sumType), width);
    auto add = [&](const Size &term, Value carried) { return addTerm(group, term, carried); };
    if (group.size == 1 && count.constant().value_or(INT64_MAX) <= kLargestUnrolledWindow)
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
      Evaluator(block, lanes)
          .storeResult(index, block.arithmetic.convert(sum, sumType, dtypeOf(op)));
    });
  }

private:
  /// Vectors, and neighbouring threads, run along a dimension that is contiguous in memory.
  void chooseVectors() {
    Index index = symbolicIndex("#", input);
    int64_t fewest = INT64_MAX;
    for (int64_t dim : llvm::reverse(llvm::seq<int64_t>(input.size()))) {
      if (index[dim].isConstant())
        continue;
      int64_t gathers = countGathers(op.getInput(), index, index[dim], 2);
      bool isShortWindow = terms[dim] != 1 && input[dim].estimate() < 8;
      if (int64_t cost = 2 * gathers + (isShortWindow ? 3 : 0); cost < fewest) {
        fewest = cost;
        vectorDim = dim;
        runsAlongTerms = terms[dim] != 1;
        width = gathers == 0 ? widthDividing(input[dim], widened(dtypeOf(op))) : 1;
      }
    }
    if (width > 1)
      (runsAlongTerms ? terms : results)[vectorDim] = floorDiv(input[vectorDim], width);
  }

  int64_t chooseGroupSize() const {
    int64_t count = product(terms).estimate();
    int64_t wanted = block.target.multiprocessors * kMostThreads;
    int64_t size = 1;
    while (runsAlongTerms && size < kWarpSize && 2 * size <= count)
      size *= 2;
    while (size < kMostThreads && product(results).estimate() * size < wanted &&
           count > std::max(kLargestUnrolledWindow, 2 * size * kFewestTerms))
      size *= 2;
    return size;
  }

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
    Value term = Evaluator(block, lanes).at(op.getInput(), index);
    return block.arithmetic.apply(functionOf(op.getCombiner()), sumType,
                                  {sum, block.arithmetic.convert(term, dtypeOf(op), sumType)});
  }

  Block &block;
  ReduceOp op;
  Shape input;
  /// These two have the input's rank, and count vectors along `vectorDim`.
  Shape results, terms;
  DType sumType;
  int64_t vectorDim = 0;
  int64_t width = 1;
  bool runsAlongTerms = false;
};

} // namespace

void emitReduce(Block &block, ReduceOp op) { Reduction(block, op).emit(); }

} // namespace kiln::cuda
