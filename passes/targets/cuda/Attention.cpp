#include "passes/targets/cuda/Attention.h"

#include "passes/targets/common/RowArithmetic.h"
#include "passes/targets/cuda/KernelKinds.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// The registers that a thread can spare for weighted sums; in halves, for scores and biases too.
constexpr int64_t kMostFloatSums = 64, kMostHalfSums = 176;
constexpr int64_t kMostSplits = 8;

bool fitsBlock(AttentionOp op, const HeadTiling &tiling) {
  DType dtype = tiling.dtype;
  int64_t bytes = OperandTile::bytesFor(dtype, tiling.queries, tiling.depth) +
                  tiling.stages * (OperandTile::bytesFor(dtype, tiling.keys, tiling.depth) +
                                   OperandTile::bytesFor(dtype, tiling.keys, tiling.features));
  int64_t threads = tiling.warps() * kWarpSize;
  int64_t sums = tiling.queries * tiling.features / threads;
  // The warps' sums then take the operands' place, with their largest scores and total weights.
  int64_t bytesAtEnd =
      tiling.warpsAcross() * (SumTile::bytesFor(DType::F32, tiling.queries, tiling.features) +
                              2 * kMostSplits * tiling.queries * byteWidth(DType::F32));
  if (!isHalf(dtype)) {
    bytes += OperandTile::bytesFor(dtype, tiling.queries, tiling.keys) +
             SumTile::bytesFor(DType::F32, tiling.queries + 1, tiling.keys);
    return bytes <= kMostSharedBytes && sums <= kMostFloatSums;
  }
  int64_t scores = tiling.queries * tiling.keys / threads;
  return std::max(bytes, bytesAtEnd) <= kMostSharedBytes &&
         sums * tiling.warpsAcross() + scores * (op.getBias() ? 2 : 1) <= kMostHalfSums;
}

SmallVector<HeadTiling> possibleTilings(AttentionOp op) {
  auto isFixed = [](Value tensor) { return shapeOf(tensor).back().constant().value_or(0) > 0; };
  if (!isFixed(op.getQuery()) || !isFixed(op) || dtypeOf(op) != DType::F32)
    return {};
  SmallVector<HeadTiling> tilings{
      {op, 64, 64, 2}, {op, 32, 64, 2}, {op, 16, 64, 1}, {op, 32, 32, 2}};
  if (isHalf(dtypeOf(op.getQuery())))
    tilings = {{op, 128, 64, 4}, {op, 128, 64, 8}, {op, 64, 64, 4},  {op, 64, 128, 4},
               {op, 32, 128, 2}, {op, 32, 64, 2},  {op, 16, 128, 1}, {op, 16, 64, 1},
               {op, 64, 32, 4},  {op, 32, 32, 2}};
  llvm::erase_if(tilings, [&](const HeadTiling &tiling) { return !fitsBlock(op, tiling); });
  return tilings;
}

/// A multiprocessor computes its blocks' tiles of scores, and all share the way to the keys.
double estimateCycles(const HeadTiling &tiling, int64_t blocks, int64_t tiles, TargetAttr target) {
  constexpr double kScoresPerCycle = 10, kBytesFromCache = 24, kClusterBarriers = 400;
  auto real = [](int64_t number) { return static_cast<double>(number); };
  double share = real(blocks * tiling.splits) / real(target.multiprocessors());
  // A tile costs as much again as some more queries and keys would.
  double scores = real((tiling.queries + 24) * (tiling.keys + 16));
  double bytes = real(tiling.keys * (tiling.depth + tiling.features) * byteWidth(tiling.dtype));
  return real(llvm::divideCeilSigned(tiles, tiling.splits)) *
             (std::ceil(share) * scores / kScoresPerCycle + share * bytes / kBytesFromCache) +
         (tiling.splits > 1 ? kClusterBarriers : 0);
}

Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  auto op = kernel.anchorAs<AttentionOp>();
  Shape shape = shapeOf(op);
  Candidates candidates;
  for (HeadTiling tiling : possibleTilings(op)) {
    int64_t blocks = product(leading(shape, 2)).estimate(4) *
                     ceilDiv(shape.end()[-2], tiling.queries).estimate(4);
    Size tiles = ceilDiv(shapeOf(op.getKey()).end()[-2], tiling.keys);
    bool maySplit = target.hasClusters() && isHalf(tiling.dtype) && shape.end()[-2].isConstant() &&
                    blocks < target.multiprocessors();
    // A few queries are likely to meet a long cache.
    int64_t likelyTiles = tiles.estimate(maySplit ? 1024 : 128);
    do {
      candidates.push_back({AttentionAttr::get(target.getContext(), tiling.queries, tiling.keys,
                                               tiling.warpsDown, tiling.splits),
                            priceOf(estimateCycles(tiling, blocks, likelyTiles, target))});
      tiling.splits *= 2;
    } while (maySplit && tiling.splits <= kMostSplits && less(tiles, tiling.splits) != 1);
  }
  return candidates;
}

void emit(ThreadBlock &block) {
  bool inHalves = isHalf(dtypeOf(block.kernel.anchorAs<AttentionOp>().getQuery()));
  (inHalves ? emitHalfAttention : emitFloatAttention)(block);
}

} // namespace

HeadTiling::HeadTiling(AttentionOp op, int64_t queries, int64_t keys, int64_t warpsDown,
                       int64_t splits)
    : queries(queries), keys(keys), warpsDown(warpsDown), splits(splits),
      dtype(dtypeOf(op.getQuery())),
      depth(llvm::alignTo(shapeOf(op.getQuery()).back().constantTerm(),
                          2 * kVectorBytes / byteWidth(dtype))),
      features(llvm::alignTo(shapeOf(op).back().constantTerm(),
                             isHalf(dtype) ? 16 : 16 * warpsAcross())),
      stages(isHalf(dtype) && lessOrEqual(shapeOf(op.getKey()).end()[-2], keys * splits) != 1 ? 2
                                                                                              : 1) {
}

QueryBlock::QueryBlock(ThreadBlock &block)
    : block(block), emitter(block.emitter), op(block.kernel.anchorAs<AttentionOp>()),
      tiling(op, block.kernel.scheduleAs<AttentionAttr>()), queryCount(shapeOf(op).end()[-2]),
      keyCount(shapeOf(op.getKey()).end()[-2]) {
  // Under a causal mask the last queries take longest, so they go first.
  Shape grid = leading(shapeOf(op), 2);
  Size perHead = ceilDiv(queryCount, tiling.queries);
  head = block.spreadOver(appended(grid, {perHead, tiling.splits}), tiling.warps() * kWarpSize);
  block.clusterSize = tiling.splits;
  split = head.pop_back_val();
  tiles = ceilDiv(ceilDiv(keyCount, tiling.keys) - split, tiling.splits);
  firstQuery = emitter.name(perHead - 1 - head.pop_back_val(), perHead) * tiling.queries;
}

Placement QueryBlock::placementIn(Value tensor, const Size &firstRow) const {
  Shape shape = shapeOf(tensor);
  return {shape.end()[-2], shape.back(), firstRow, 0,
          [&](const Size &row, const Size &column) { return appended(head, {row, column}); }};
}

Value QueryBlock::biasAt(const Size &row, const Size &number, int64_t width) {
  Size query = block.clamped(firstQuery + row, queryCount);
  auto at = [&](const Size &vector, int64_t lanes) {
    Run run = block.runAt(block.clamped(vector, floorDiv(keyCount, lanes)), keyCount, lanes);
    return ElementEmitter(block, run.lanes).at(op.getBias(), appended(head, {query, run.position}));
  };
  if (mod(keyCount, width) == 0)
    return emitter.splat(at(number, width), width);
  auto lanes =
      llvm::map_to_vector(llvm::seq(width), [&](int64_t i) { return at(number * width + i, 1); });
  return vector::FromElementsOp::create(emitter, Emitter::withLanes(emitter.getF32Type(), width),
                                        lanes);
}

bool QueryBlock::skipsTiles() {
  // With fewer, looking ahead costs more than it can save.
  constexpr int64_t kFewestTiles = 3;
  return op.getBias() && less(tiles, kFewestTiles) != 1;
}

Number QueryBlock::hides(const Number &bias, const Number &largest) {
  return bias.equals(-INFINITY) | ((bias < rows::kHidingBias) & (largest > rows::kHidingBias / 10));
}

Emitter::Values QueryBlock::branch(Value condition, function_ref<Emitter::Values()> ifTrue,
                                   function_ref<Emitter::Values()> ifFalse) {
  auto branches = scf::IfOp::create(
      emitter, condition, [&](OpBuilder &, Location) { scf::YieldOp::create(emitter, ifTrue()); },
      [&](OpBuilder &, Location) { scf::YieldOp::create(emitter, ifFalse()); });
  return branches.getResults();
}

Number QueryBlock::normalizer(const Number &totalWeight) {
  return rows::normalizer(totalWeight,
                          block.number(emitter.holds(op.getSafe() ? 1 : equal(keyCount, 0))));
}

bool fitsAttentionKernel(AttentionOp op) { return !possibleTilings(op).empty(); }

const KernelKind kAttention{listSchedules, oneStep<emit>};

} // namespace kiln::cuda
