// Matmuls of so few rows that reading the weights is all their cost. Each block computes the whole
// left operand into shared memory, with the normalisation that it comes from. A group of threads
// takes a column, and loads its weights before the kernel ahead has ended.

#include "passes/targets/common/RowArithmetic.h"
#include "passes/targets/cuda/Epilogue.h"
#include "passes/targets/cuda/KernelKinds.h"
#include "passes/targets/cuda/MatmulTilings.h"
#include "passes/targets/cuda/Row.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

using Values = Emitter::Values;

constexpr int64_t kMostRows = 4;
/// The vectors of weights that a thread loads before it uses any.
constexpr int64_t kMostLoaded = 8;
/// Further columns go to the same blocks, which have the left operand already.
constexpr int64_t kThreadsPerMultiprocessor = 1024;

class Matvec {
public:
  explicit Matvec(ThreadBlock &block)
      : block(block), emitter(block.emitter), arithmetic(block.arithmetic),
        op(block.kernel.anchorAs<exec::RowMatmulOp>()),
        schedule(block.kernel.scheduleAs<RowsAttr>()), sizes(op), rows(sizes.rows.constantTerm()),
        width(schedule.getLanes()), vectors(sizes.depth.constantTerm() / width),
        batches(llvm::divideCeilSigned(vectors, schedule.getGroup() * kMostLoaded)),
        together(llvm::divideCeilSigned(vectors, schedule.getGroup() * batches)),
        sumType(sumTypeOf(sizes.dtype)),
        // No two threads write to one word.
        stagedType(width * byteWidth(sizes.dtype) < 4 ? sumType : sizes.dtype),
        staged(block.allocateShared(rows * vectors * width * byteWidth(stagedType))) {}

  void emit() {
    int64_t threads = schedule.getThreads(), groups = threads / schedule.getGroup();
    int64_t room = block.target.multiprocessors() * kThreadsPerMultiprocessor / threads;
    Size sets = ceilDiv(sizes.columns, groups);
    Size blocks =
        min(sets, llvm::divideCeilSigned(room, std::max<int64_t>(sizes.batch.estimate(1), 1)));
    Index at = block.spreadOver({sizes.batch, blocks}, threads);
    batch = at[0];
    member = emitter.name(mod(block.thread, schedule.getGroup()), schedule.getGroup());
    auto columnIn = [&](const Size &turn) {
      return (turn * blocks + at[1]) * groups + floorDiv(block.thread, schedule.getGroup());
    };

    bool weightsFirst = block.readsOnlyWeights(op.getRhs());
    if (!weightsFirst)
      block.awaitInputs();
    Column first = columnAt(columnIn(0));
    if (weightsFirst)
      block.awaitInputs();
    loadOtherOperands(first);
    for (int64_t row : llvm::seq(rows))
      stage(row);
    barrier(emitter);
    finish(first);
    if (sets != blocks)
      emitter.loop(ceilDiv(sets - at[1], blocks) - 1, [&](const Size &turn) {
        Column next = columnAt(columnIn(turn + 1));
        loadOtherOperands(next);
        finish(next);
      });
  }

private:
  /// A group's column, with its first weights. One member stores each row's result.
  struct Column {
    Index result;
    Size stores;
    Values weights;
    ElementEmitter elements;
  };

  Column columnAt(const Size &number) {
    Size column = block.clamped(number, sizes.columns);
    return {{batch, block.clamped(member, rows), column},
            both(less(number, sizes.columns), less(member, rows)),
            loadWeights(column, 0),
            ElementEmitter(block)};
  }

  void loadOtherOperands(Column &column) {
    SmallVector<Value> operands = otherOperandsOf(block.kernel);
    for (Value operand : ArrayRef(operands).take_front(kMostLoaded))
      column.elements.at(operand, column.result);
  }

  Size vectorIn(const Size &turn) const { return turn * schedule.getGroup() + member; }
  Run runIn(const Size &turn) {
    return block.runAt(block.clamped(vectorIn(turn), vectors), sizes.depth, width);
  }

  Values loadWeights(const Size &column, const Size &firstTurn) {
    return llvm::map_to_vector(llvm::seq(together), [&](int64_t turn) {
      Run run = runIn(firstTurn + turn);
      return ElementEmitter(block, run.lanes).at(op.getRhs(), {batch, column, run.position});
    });
  }

  void stage(int64_t row) {
    NormalizeOp norm = block.kernel.stagedNorm;
    auto store = [&](const Run &run, Value normalized) {
      ElementEmitter elements(block, run.lanes);
      if (norm)
        elements.give(norm, normalized);
      Index inRow = delinearize(run.position, ArrayRef(shapeOf(op.getLhs())).take_back(2));
      Value vector = elements.at(op.getLhs(), appended({batch, row}, inRow));
      arithmetic.store(stagedType, arithmetic.convert(vector, sizes.dtype, stagedType), staged,
                       row * sizes.depth + run.position, run.lanes);
    };
    if (!norm)
      return block.share(vectors, vectors <= block.threads * 4, [&](const Size &number) {
        store(block.runAt(emitter.name(number, vectors), sizes.depth, width), nullptr);
      });
    Group everyone(block, block.threads, delinearize(batch * rows + row, leading(shapeOf(norm))));
    Row elements(everyone, norm.getInput(), width);
    rows::normalize(elements, norm);
    elements.forEachVector(store);
  }

  /// There is a vector of sums for each row.
  Values addProducts(Values sums, ValueRange weights, const Size &firstTurn) {
    for (auto [turn, weight] : llvm::enumerate(weights)) {
      Number factor = block.number(arithmetic.convert(weight, dtypeOf(op.getRhs()), sumType));
      Value isInside = emitter.holds(less(vectorIn(firstTurn + turn), vectors));
      Run run = runIn(firstTurn + turn);
      for (auto [row, sum] : llvm::enumerate(sums)) {
        Value x = arithmetic.load(stagedType, staged, row * sizes.depth + run.position, run.lanes);
        Number term = block.number(arithmetic.convert(x, stagedType, sumType));
        sum = emitter.choose(isInside, term.mulAdd(factor, block.number(sum)), sum);
      }
    }
    return sums;
  }

  void finish(Column &column) {
    Values sums(rows, emitter.splat(emitter.zero(arithmetic.registerType(sumType)), width));
    sums = addProducts(sums, column.weights, 0);
    if (batches > 1)
      sums = emitter.loop(batches - 1, sums, [&](const Size &earlier, ValueRange carried) {
        Size firstTurn = (earlier + 1) * together;
        return addProducts(carried, loadWeights(column.result.back(), firstTurn), firstTurn);
      });
    Value own;
    for (auto [row, sum] : llvm::enumerate(sums)) {
      Value total =
          block.combineLanes(Combiner::Sum, sumType, arithmetic.fold(Combiner::Sum, sumType, sum),
                             schedule.getGroup());
      own = own ? emitter.choose(emitter.holds(equal(member, row)), total, own) : total;
    }
    emitter.when(column.stores, [&] {
      column.elements.storeResults(column.result, arithmetic.convert(own, sumType, dtypeOf(op)));
    });
  }

  ThreadBlock &block;
  Emitter &emitter;
  Arithmetic &arithmetic;
  exec::RowMatmulOp op;
  RowsAttr schedule;
  Product sizes;
  int64_t rows, width, vectors;
  /// A thread goes through its vectors in `batches` of `together`.
  int64_t batches, together;
  DType sumType, stagedType;
  Value staged;
  Size batch, member;
};

Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  Product sizes(kernel.anchorAs<exec::RowMatmulOp>());
  int64_t lanes = widthDividing(sizes.depth, sizes.dtype);
  auto vectors = static_cast<int64_t>(llvm::PowerOf2Ceil(sizes.depth.constantTerm() / lanes));
  int64_t preferred = std::clamp(vectors / 4, kMostRows, kWarpSize);
  Candidates candidates;
  for (int64_t group = kMostRows; group <= kWarpSize; group *= 2)
    for (int64_t threads = 2 * kWarpSize; threads <= kMostThreads; threads *= 2)
      candidates.push_back(
          {RowsAttr::get(target.getContext(), lanes, group, threads),
           priceOf(
               doublingsFrom(preferred, group) +
               doublingsFrom(threadsFor(sizes.batch * sizes.columns, group, target), threads))});
  return candidates;
}

void emit(ThreadBlock &block) { Matvec(block).emit(); }

} // namespace

bool isMatvec(exec::RowMatmulOp op) {
  // The rest is for a normalisation's partial sums.
  constexpr int64_t kMostStagedBytes = kMostSharedBytes - 3 * 1024;
  Product sizes(op);
  int64_t rows = sizes.rows.constant().value_or(0), depth = sizes.depth.constant().value_or(0);
  return rows > 0 && rows <= kMostRows && depth > 0 &&
         depth <= kMostStagedBytes / rows / byteWidth(sumTypeOf(sizes.dtype));
}

const KernelKind kMatvec{listSchedules, oneStep<emit>};

} // namespace kiln::cuda
