// Matmuls, and convolutions whose windows are gathered as they are copied. A block streams slabs
// of both operands through a ring in shared memory, with copies running several slabs ahead of the
// arithmetic. Its sums then pass through shared memory, so that the epilogue sees whole rows.

#include "passes/targets/cuda/KernelKinds.h"
#include "passes/targets/cuda/WarpProduct.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

struct Tiling {
  int64_t rows, columns, depthBytes;
  /// Where a tile has too few results for four warps, they share its depth instead.
  int64_t warpsDown, warpsAcross, warpsDeep;
  int64_t stages;

  std::string name() const { return std::to_string(rows) + "x" + std::to_string(columns); }
};

constexpr Tiling kTilings[] = {
    {128, 128, 128, 2, 4, 1, 3}, {128, 64, 128, 2, 2, 1, 3}, {64, 64, 128, 2, 2, 1, 4},
    {64, 32, 256, 2, 1, 2, 3},   {32, 32, 256, 1, 1, 4, 4},  {16, 32, 256, 1, 1, 4, 4},
};

/// Round figures for one multiprocessor, per cycle, and the cycles that a slab's barrier costs.
constexpr double kTensorCoreProducts = 1024, kLaneProducts = 64, kCopiedBytes = 32;
constexpr double kSlabCycles = 100;
/// A number of rows that is not known is planned for twice: as this, and as many.
constexpr int64_t kFewRows = 128;

const Tiling &tilingNamed(StringRef name) {
  return *std::ranges::find(kTilings, name, &Tiling::name);
}

class Matmul {
public:
  Matmul(const Kernel &kernel, TargetAttr target)
      : op(kernel.anchorAs<exec::RowMatmulOp>()), target(target), dtype(dtypeOf(op.getLhs())),
        batch(shapeOf(op)[0]), rows(shapeOf(op)[1]), columns(shapeOf(op)[2]),
        depth(shapeOf(op.getRhs())[2]),
        usesTensorCores(isHalf(dtype) || (dtype == DType::F32 && target.getTf32())) {}

  Candidates schedules() {
    // Other dtypes need more registers or more code for each sum.
    ArrayRef<Tiling> usable(kTilings);
    if (widened(dtype) != DType::F32)
      usable = usable.take_back();
    bool isFixed = batch.isConstant() && rows.isConstant();
    Candidates candidates;
    if (dtype != dtypeOf(op.getRhs()))
      return candidates;
    for (const Tiling &small : llvm::reverse(usable))
      for (const Tiling &large : llvm::reverse(usable))
        if (&large == &small || (!isFixed && &large < &small))
          candidates.push_back(
              {MatmulAttr::get(target.getContext(), small.name(),
                               &large == &small ? "" : large.name()),
               priceOf(cycles(small, batch.estimate(1), rows.constant().value_or(kFewRows)) +
                       cycles(large, batch.estimate(), rows.estimate()))});
    return candidates;
  }

  /// Of two steps, one has no blocks.
  Steps steps(MatmulAttr schedule) const {
    auto step = [&](StringRef tile, const Size &isChosen) -> Step {
      return [*this, tile, isChosen](ThreadBlock &block) {
        emit(block, tilingNamed(tile));
        block.count *= isChosen;
      };
    };
    StringRef large = schedule.getLarge();
    if (large.empty())
      return {step(schedule.getTile(), 1)};
    Size fillsGpu = lessOrEqual(target.multiprocessors(), product(gridOf(tilingNamed(large))));
    return {step(schedule.getTile(), negate(fillsGpu)), step(large, fillsGpu)};
  }

private:
  Shape gridOf(const Tiling &tiling) const {
    return {batch, ceilDiv(rows, tiling.rows), ceilDiv(columns, tiling.columns)};
  }

  double cycles(const Tiling &tiling, int64_t batches, int64_t rowCount) const {
    int64_t blocks =
        batches * llvm::divideCeilSigned(rowCount, tiling.rows) * gridOf(tiling)[2].estimate();
    int64_t slabDepth = tiling.depthBytes / byteWidth(dtype);
    double slab =
        static_cast<double>(tiling.rows * tiling.columns * slabDepth) /
            (usesTensorCores ? kTensorCoreProducts : kLaneProducts) +
        static_cast<double>((tiling.rows + tiling.columns) * tiling.depthBytes) / kCopiedBytes;
    return static_cast<double>(llvm::divideCeilSigned(blocks, target.multiprocessors())) *
           static_cast<double>(ceilDiv(depth, slabDepth).estimate()) * (slab + kSlabCycles);
  }

  /// Blocks that run together share the larger operand's tile.
  Index placeBlock(ThreadBlock &block, const Tiling &tiling, int64_t warps) const {
    Shape grid = gridOf(tiling);
    bool goesDown = rows.estimate() < columns.estimate();
    if (goesDown)
      std::swap(grid[1], grid[2]);
    Index at = block.spreadOver(grid, warps * kWarpSize);
    if (goesDown)
      std::swap(at[1], at[2]);
    return {at[0], at[1] * tiling.rows, at[2] * tiling.columns};
  }

  void emit(ThreadBlock &block, const Tiling &tiling) const {
    Emitter &emitter = block.emitter;
    exec::RowMatmulOp matmul = op;
    Shape warps{tiling.warpsDeep, tiling.warpsDown, tiling.warpsAcross};
    Index corner = placeBlock(block, tiling, product(warps).constantTerm());
    Index warp = delinearize(floorDiv(block.thread, kWarpSize), warps);
    int64_t warpRows = tiling.rows / tiling.warpsDown;
    int64_t warpColumns = tiling.columns / tiling.warpsAcross;
    WarpProduct part(block, dtype, usesTensorCores, warpRows, warpColumns, warp[1] * warpRows,
                     warp[2] * warpColumns);

    int64_t slabDepth = tiling.depthBytes / byteWidth(dtype);
    Size slabs = ceilDiv(depth, slabDepth);
    int64_t stages = std::clamp<int64_t>(slabs.upperBound().value_or(INT64_MAX), 2, tiling.stages);
    OperandTile left(block, dtype, tiling.rows, slabDepth, stages);
    OperandTile right(block, dtype, tiling.columns, slabDepth, stages);
    auto inLhs = [&](const Size &row, const Size &k) {
      return appended({corner[0], row},
                      delinearize(k, ArrayRef(shapeOf(matmul.getLhs())).take_back(2)));
    };
    auto inRhs = [&](const Size &column, const Size &k) { return Index{corner[0], column, k}; };
    auto fetch = [&](const Size &number, const Size &stage) {
      emitter.when(less(number, slabs), [&] {
        Size slab = block.emitter.name(number, slabs);
        left.stage(stage).fill(matmul.getLhs(), {rows, depth, corner[1], slab * slabDepth, inLhs});
        right.stage(stage).fill(matmul.getRhs(),
                                {columns, depth, corner[2], slab * slabDepth, inRhs});
      });
      commitCopies(emitter);
    };

    emitter.loop(stages - 1, [&](const Size &slab) { fetch(slab, slab); });
    int64_t chunks = left.chunks() / tiling.warpsDeep;
    // Beside its sums, a thread carries the stage to multiply and the one to fill.
    Emitter::Values start{emitter.integer(0), emitter.integer(stages - 1)};
    start.append(part.zeros());
    Emitter::Values end = emitter.loop(slabs, start, [&](auto &&slab, ValueRange carried) {
      waitForCopies(emitter, stages - 2);
      // This also says that every warp has left the stage that is filled next.
      barrier(emitter);
      fetch(slab + (stages - 1), emitter.define(carried[1], stages));
      Number following = block.number(carried[0]) + 1;
      Emitter::Values next{following.equals(stages).select(following.like(0), following),
                           carried[0]};
      Size stage = emitter.define(carried[0], stages);
      next.append(part.multiply(carried.drop_front(2), left.stage(stage), right.stage(stage),
                                warp[0] * chunks, chunks));
      return next;
    });

    block.recycleShared();
    SumTile result(block, sumTypeOf(dtype), tiling.rows, tiling.columns, tiling.warpsDeep);
    part.store(ArrayRef(end).drop_front(2), result, warp[0]);
    barrier(emitter);
    result.finish({rows, columns, corner[1], corner[2], [&](const Size &row, const Size &column) {
                     return Index{corner[0], row, column};
                   }});
  }

  exec::RowMatmulOp op;
  TargetAttr target;
  DType dtype;
  Size batch, rows, columns, depth;
  bool usesTensorCores;
};

Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  return Matmul(kernel, target).schedules();
}

Steps stepsOf(const Kernel &kernel) {
  return Matmul(kernel, cast<TargetAttr>(exec::targetOf(kernel.op)))
      .steps(kernel.scheduleAs<MatmulAttr>());
}

} // namespace

const KernelKind kMatmul{listSchedules, stepsOf};

} // namespace kiln::cuda
