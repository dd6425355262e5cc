// Matmuls, and convolutions whose windows are gathered as they are copied. A block streams slabs
// of both operands through a ring in shared memory, with copies running several slabs ahead of the
// arithmetic. Its sums then pass through shared memory, so that the epilogue sees whole rows.
//
// Blocks that share a tile's depth add up their parts in a fixed order: within a cluster, or else
// in a second launch.

#include "lib/Runtime/Abi.h"
#include "passes/targets/cuda/Epilogue.h"
#include "passes/targets/cuda/HopperInstructions.h"
#include "passes/targets/cuda/JoinedRows.h"
#include "passes/targets/cuda/MatmulTilings.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// A number of rows that is not known is planned for twice: as this, and as many.
constexpr int64_t kFewRows = 128;
/// For such rows, so many of the best tilings for each case are paired.
constexpr size_t kPaired = 6;

/// The parts of every sum, where no cluster can add them up.
struct Parts {
  Parts(ThreadBlock &block, int64_t splits)
      : shape(shapeOf(block.kernel.anchor->getResult(0))),
        dtype(sumTypeOf(dtypeOf(block.kernel.anchor->getOperand(0)))),
        memory(block.allocateScratch(splits * product(shape) * byteWidth(dtype))) {}

  Size offsetOf(const Size &split, const Index &index) const {
    return split * product(shape) + linearize(index, shape);
  }

  Shape shape;
  DType dtype;
  Value memory;
};

void addParts(ThreadBlock &block, int64_t splits) {
  Parts parts(block, splits);
  Size columns = parts.shape.back();
  int64_t width = widthDividing(columns, parts.dtype);
  Shape vectors = appended(leading(parts.shape), floorDiv(columns, width));
  Group thread(block, vectors, 1, threadsFor(product(vectors), 1, block.target));
  block.emitter.when(thread.isActive, [&] {
    Run run = block.runAt(thread.index.back(), columns, width);
    Index index = appended(leading(thread.index), run.position);
    auto part = [&](int64_t split) {
      return block.number(block.arithmetic.load(parts.dtype, parts.memory,
                                                parts.offsetOf(split, index), run.lanes));
    };
    Number sum = part(0);
    for (int64_t split = 1; split < splits; ++split)
      sum = sum + part(split);
    DType resultType = dtypeOf(block.kernel.anchor->getResult(0));
    ElementEmitter(block, run.lanes)
        .storeResults(index, block.arithmetic.convert(sum, parts.dtype, resultType));
  });
}

class Matmul {
public:
  Matmul(ThreadBlock &block, const Tiling &tiling)
      : block(block), emitter(block.emitter), op(block.kernel.anchorAs<exec::RowMatmulOp>()),
        sizes(op), tiling(tiling), slabDepth(tiling.depthBytes / byteWidth(sizes.dtype)),
        slabs(sizes.slabsOf(tiling)),
        left(block, sizes.dtype, tiling.rows, slabDepth, tiling.stages),
        right(block, dtypeOf(op.getRhs()), tiling.columns, slabDepth, tiling.stages),
        refills(lessOrEqual(slabs, tiling.stages) != 1),
        lag(tiling.multiplier == Multiplier::Warpgroup && (!refills || tiling.stages > 3)),
        ahead(refills ? tiling.stages - 1 - lag : tiling.stages) {}

  void emit() {
    placeBlock();
    Index warp = delinearize(floorDiv(block.thread, kWarpSize),
                             {tiling.warpsDeep, tiling.warpsAcross, tiling.warpsDown});
    int64_t warpRows = tiling.rows / tiling.warpsDown;
    int64_t warpColumns = tiling.columns / tiling.warpsAcross;
    WarpProduct part(block, sizes.dtype, tiling.multiplier, warpRows, warpColumns,
                     warp[2] * warpRows, warp[1] * warpColumns);

    DType sumType = sumTypeOf(sizes.dtype);
    int64_t ownRows = tiling.rows / block.clusterSize;
    Epilogue epilogue(block, sumType,
                      {sizes.rows, sizes.columns,
                       firstRow + mod(split, block.clusterSize) * ownRows, firstColumn,
                       [&](auto &&row, auto &&column) { return Index{batch, row, column}; }},
                      ownRows, tiling.columns);
    bool hasWholeSums = block.clusterSize == tiling.splits;
    fillRing();
    if (hasWholeSums)
      epilogue.loadEarly();
    Emitter::Values sums = multiplySlabs(part, warp[0]);

    block.recycleShared();
    SumTile result(block, sumType, tiling.rows, tiling.columns, tiling.warpsDeep);
    part.store(sums, result, warp[0]);
    block.publishShared();
    if (hasWholeSums)
      return epilogue.finish(result);
    Parts parts(block, tiling.splits);
    epilogue.spill(result, parts.memory,
                   [&](auto &&index) { return parts.offsetOf(split, index); });
  }

  /// Goes on with the kernel that has joined this one, in the last block to store its rows.
  void emitFollower() {
    Shape grid = sizes.gridOf(tiling);
    int64_t ownRows = tiling.rows / tiling.splits;
    Size first = firstRow + split * ownRows;
    Value isLast =
        block.arrivesLast(batch * grid[1] * tiling.splits + floorDiv(first, ownRows), grid[2]);
    emitter.when(isLast, [&] {
      transformRows(block, batch * sizes.rows + first, ownRows, (batch + 1) * sizes.rows);
    });
  }

private:
  /// Blocks that run together share the larger operand's tile.
  void placeBlock() {
    Shape grid = appended(sizes.gridOf(tiling), Size(tiling.splits));
    bool goesDown = sizes.rows.estimate() < sizes.columns.estimate();
    if (goesDown)
      std::swap(grid[1], grid[2]);
    Index at = block.spreadOver(grid, tiling.threads());
    if (goesDown)
      std::swap(at[1], at[2]);
    batch = at[0];
    firstRow = at[1] * tiling.rows;
    firstColumn = at[2] * tiling.columns;
    split = at[3];
    if (block.target.hasClusters())
      block.clusterSize = tiling.splits;
  }

  /// Starts to copy the block's slab of that `number`, if it has one.
  void fetch(const Size &number, const Size &stage, bool lhs, bool rhs) {
    auto inLhs = [&](const Size &row, const Size &k) {
      return appended({batch, row}, delinearize(k, ArrayRef(shapeOf(op.getLhs())).take_back(2)));
    };
    auto inRhs = [&](const Size &column, const Size &k) { return Index{batch, column, k}; };
    emitter.when(less(number, slabs), [&] {
      Size k = emitter.name(split * slabs + number, tiling.splits * slabs) * slabDepth;
      if (lhs)
        left.stage(stage).fill(op.getLhs(), {sizes.rows, sizes.depth, firstRow, k, inLhs});
      if (rhs)
        right.stage(stage).fill(op.getRhs(), {sizes.columns, sizes.depth, firstColumn, k, inRhs});
    });
  }

  void fillRing() {
    bool weightsFirst = block.target.hasClusters() && block.readsOnlyWeights(op.getRhs());
    if (weightsFirst)
      emitter.loop(ahead, [&](const Size &slab) { fetch(slab, slab, false, true); });
    block.awaitInputs();
    emitter.loop(ahead, [&](const Size &slab) {
      fetch(slab, slab, true, !weightsFirst);
      commitCopies(emitter);
    });
  }

  Emitter::Values multiplySlabs(const WarpProduct &part, const Size &warpDeep) {
    bool isAsynchronous = tiling.multiplier == Multiplier::Warpgroup;
    int64_t chunks = left.chunks() / tiling.warpsDeep;
    auto following = [&](Value stage) -> Value {
      Number next = block.number(stage) + 1;
      return next.equals(tiling.stages).select(next.like(0), next);
    };
    // Beside its sums, a thread carries the stage to multiply and the one to fill.
    Emitter::Values start{emitter.integer(0), emitter.integer(ahead)};
    start.append(part.zeros());
    Emitter::Values end = emitter.loop(slabs, start, [&](auto &&slab, ValueRange carried) {
      auto refill = [&] {
        if (refills)
          fetch(slab + ahead, emitter.define(carried[1], tiling.stages), true, true);
        commitCopies(emitter);
      };
      waitForCopies(emitter, ahead - 1);
      if (isAsynchronous)
        publishToProducts(emitter);
      // This also says that every warp has left the stage that is filled next.
      barrier(emitter);
      if (!isAsynchronous)
        refill();
      Emitter::Values next{following(carried[0]), following(carried[1])};
      Size stage = emitter.define(carried[0], tiling.stages);
      next.append(part.multiply(carried.drop_front(2), left.stage(stage), right.stage(stage),
                                warpDeep * chunks, chunks));
      if (isAsynchronous) {
        refill();
        waitForProducts(emitter, lag);
      }
      return next;
    });
    if (lag)
      waitForProducts(emitter, 0);
    return Emitter::Values(ArrayRef(end).drop_front(2));
  }

  ThreadBlock &block;
  Emitter &emitter;
  exec::RowMatmulOp op;
  Product sizes;
  Tiling tiling;
  int64_t slabDepth;
  Size slabs;
  OperandTile left, right;
  /// False if the ring holds all the slabs.
  bool refills;
  /// The slabs whose products may still run when the next starts, and those that are being copied.
  int64_t lag, ahead;
  Size batch, firstRow, firstColumn, split;
};

Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  auto op = kernel.anchorAs<exec::RowMatmulOp>();
  Product sizes(op);
  Candidates candidates;
  if (byteWidth(sizes.dtype) != byteWidth(dtypeOf(op.getRhs())))
    return candidates;
  auto forFew = [&](const Tiling &tiling) {
    return estimateCycles(sizes, tiling, sizes.batch.estimate(1),
                          sizes.rows.constant().value_or(kFewRows), target);
  };
  auto forMany = [&](const Tiling &tiling) {
    return estimateCycles(sizes, tiling, sizes.batch.estimate(), sizes.rows.estimate(), target);
  };
  SmallVector<Tiling, 0> small = legalTilings(sizes, target), large = small;
  // No GPU has run these. They come after the best of the others, for a bundle to check and time.
  auto isUntried = [](const Tiling &tiling) { return tiling.multiplier == Multiplier::Warpgroup; };
  double bestTried = INFINITY;
  for (const Tiling &tiling : llvm::make_filter_range(small, std::not_fn(isUntried)))
    bestTried = std::min(bestTried, forFew(tiling) + forMany(tiling));
  auto add = [&](const Tiling &first, const Tiling &second) {
    std::string other = second.name() == first.name() ? "" : second.name();
    double price = forFew(first) + forMany(second);
    if (isUntried(first))
      price = std::max(price, bestTried + price / bestTried);
    candidates.push_back(
        {MatmulAttr::get(target.getContext(), first.name(), other), priceOf(price)});
  };
  for (const Tiling &tiling : small)
    add(tiling, tiling);
  llvm::erase_if(small, isUntried);
  llvm::erase_if(large, isUntried);
  if (sizes.batch.isConstant() && sizes.rows.isConstant())
    return candidates;

  std::ranges::sort(small, {}, forFew);
  std::ranges::sort(large, {}, forMany);
  for (const Tiling &first : ArrayRef(small).take_front(kPaired))
    for (const Tiling &second : ArrayRef(large).take_front(kPaired))
      if (first.rows * first.columns * second.splits < second.rows * second.columns * first.splits)
        add(first, second);
  return candidates;
}

/// The tilings of a schedule. Of two, one has no blocks.
struct Variants {
  explicit Variants(const Kernel &kernel)
      : target(targetOf(kernel)), sizes(kernel.anchorAs<exec::RowMatmulOp>()) {
    auto schedule = kernel.scheduleAs<MatmulAttr>();
    SmallVector<Tiling, 0> tilings = legalTilings(sizes, target);
    auto named = [&](StringRef name) { return *std::ranges::find(tilings, name, &Tiling::name); };
    small = named(schedule.getTile());
    if (schedule.getLarge().empty())
      return;
    large = named(schedule.getLarge());
    fillsGpu = lessOrEqual(target.multiprocessors() / 2, product(sizes.gridOf(*large)));
  }

  /// With `joins`, the small one does the follower's work too.
  Steps steps(bool joins) const {
    Steps all;
    auto add = [&](const Tiling &tiling, const Size &isChosen, bool follows) {
      all.push_back([=](ThreadBlock &block) {
        Matmul matmul(block, tiling);
        matmul.emit();
        if (follows)
          matmul.emitFollower();
        block.count *= isChosen;
      });
      if (tiling.splits > 1 && !target.hasClusters())
        all.push_back([=](ThreadBlock &block) {
          addParts(block, tiling.splits);
          block.count *= isChosen;
        });
    };
    if (large)
      add(*large, fillsGpu, false);
    add(small, negate(fillsGpu), joins);
    return all;
  }

  TargetAttr target;
  Product sizes;
  Tiling small{};
  std::optional<Tiling> large;
  Size fillsGpu = 0;
};

Steps stepsOf(const Kernel &kernel) { return Variants(kernel).steps(/*joins=*/false); }

} // namespace

std::optional<JoinedSteps> joinedStepsOf(const Kernel &matmul) {
  Variants variants(matmul);
  const Tiling &tiling = variants.small;
  bool hasClusters = variants.target.hasClusters();
  // The rows of one warp. A launch costs more where it cannot overlap with the one ahead.
  int64_t turns = ceilDiv(tiling.rows / tiling.splits, tiling.threads() / kWarpSize).constantTerm();
  std::optional<int64_t> tiles = product(leading(variants.sizes.gridOf(tiling))).upperBound();
  if (variants.large)
    tiles = variants.target.multiprocessors() / 2 *
            llvm::divideCeilSigned(variants.large->rows, tiling.rows);
  if (turns > (hasClusters ? 2 : 4) || (tiling.splits > 1 && !hasClusters) || !tiles ||
      *tiles > abi::kGpuCounters / tiling.splits)
    return std::nullopt;
  return JoinedSteps{variants.steps(/*joins=*/true), variants.fillsGpu};
}

const KernelKind kMatmul{listSchedules, stepsOf};

} // namespace kiln::cuda
