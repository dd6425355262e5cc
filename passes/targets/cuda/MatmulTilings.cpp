#include "passes/targets/cuda/MatmulTilings.h"

#include <cmath>

using namespace mlir;

namespace kiln::cuda {
namespace {

constexpr Multiplier kGroup = Multiplier::Warpgroup;
constexpr Tiling kTiles[] = {
    {16, 32, 256, 1, 1, 4},           {16, 16, 512, 1, 1, 8},
    {16, 64, 256, 1, 2, 4},           {32, 32, 256, 1, 1, 4},
    {32, 48, 256, 2, 1, 4},           {32, 64, 256, 1, 2, 4},
    {32, 96, 256, 1, 2, 4},           {64, 32, 256, 2, 1, 2},
    {64, 48, 128, 4, 1, 2},           {64, 64, 128, 2, 2, 1},
    {64, 96, 128, 2, 2, 2},           {64, 144, 128, 2, 3, 1},
    {128, 64, 128, 2, 2, 1},          {128, 96, 128, 4, 2, 1},
    {128, 128, 128, 2, 4, 1},         {64, 16, 256, 4, 1, 2, kGroup},
    {64, 32, 256, 4, 1, 2, kGroup},   {64, 48, 256, 4, 1, 2, kGroup},
    {64, 64, 128, 4, 2, 1, kGroup},   {64, 96, 128, 4, 2, 1, kGroup},
    {64, 128, 128, 4, 2, 1, kGroup},  {128, 48, 128, 8, 1, 1, kGroup},
    {128, 64, 128, 8, 1, 1, kGroup},  {128, 96, 128, 8, 1, 1, kGroup},
    {128, 128, 128, 8, 1, 1, kGroup}, {128, 192, 128, 8, 1, 1, kGroup},
    {128, 256, 128, 8, 1, 1, kGroup},
};
constexpr int64_t kSplits[] = {1, 2, 4, 8};
constexpr int64_t kMostStages = 12;
/// With no more than this, a multiprocessor of a data centre's GPU holds a second block.
constexpr int64_t kHalfOfSharedBytes = int64_t{112} * 1024;

int64_t stageBytesOf(const Tiling &tiling) {
  return (tiling.rows + tiling.columns) * tiling.depthBytes;
}

/// Whether `splits` blocks each get some of the depth, and the GPU has room for them.
bool maySplit(const Product &product, Tiling tiling, TargetAttr target) {
  int64_t splits = std::exchange(tiling.splits, 1);
  if (splits == 1)
    return true;
  Shape grid = product.gridOf(tiling);
  int64_t slabs = product.slabsOf(tiling).constant().value_or(0);
  // Without clusters, the parts take memory in proportion to the rows.
  bool isBounded = target.hasClusters() || (grid[0].isConstant() && grid[1].isConstant());
  int64_t tiles = grid[0].estimate(1) * grid[1].estimate(1) * grid[2].estimate();
  return isBounded && (splits - 1) * llvm::divideCeilSigned(slabs, splits) < slabs &&
         tiles * splits <= 3 * target.multiprocessors();
}

} // namespace

std::string Tiling::name() const {
  return (Twine(rows) + "x" + Twine(columns) + (multiplier == kGroup ? "w" : "") +
          (splits > 1 ? "/" + std::to_string(splits) : "") + ":" + Twine(stages))
      .str();
}

Product::Product(exec::RowMatmulOp op)
    : dtype(dtypeOf(op.getLhs())), batch(shapeOf(op)[0]), rows(shapeOf(op)[1]),
      columns(shapeOf(op)[2]), depth(shapeOf(op.getRhs())[2]) {}

Shape Product::gridOf(const Tiling &tiling) const {
  return {batch, ceilDiv(rows, tiling.rows), ceilDiv(columns, tiling.columns)};
}

Size Product::slabsOf(const Tiling &tiling) const {
  return ceilDiv(depth, tiling.splits * tiling.depthBytes / byteWidth(dtype));
}

SmallVector<Tiling, 0> legalTilings(const Product &product, TargetAttr target) {
  DType dtype = product.dtype;
  ArrayRef<Tiling> tiles(kTiles);
  // Other dtypes need more registers or more code for each sum.
  if (widened(dtype) != DType::F32 && !isByte(dtype))
    tiles = tiles.take_front();
  SmallVector<Tiling, 0> tilings;
  for (Tiling tiling : tiles) {
    if (tiling.multiplier == kGroup && !(target.hasWarpgroups() && isHalf(dtype)))
      continue;
    if (!isHalf(dtype) && !isByte(dtype) && !(dtype == DType::F32 && target.getTf32()))
      tiling.multiplier = Multiplier::Lanes;
    for (int64_t splits : kSplits) {
      tiling.splits = splits;
      if (!maySplit(product, tiling, target))
        continue;
      int64_t slabs =
          std::max<int64_t>(product.slabsOf(tiling).upperBound().value_or(INT64_MAX), 1);
      tiling.stages = 0;
      for (int64_t room :
           {kHalfOfSharedBytes * 2 / 3, kHalfOfSharedBytes, target.mostSharedBytes()}) {
        int64_t stages = std::min(
            {std::min(room, target.mostSharedBytes()) / stageBytesOf(tiling), kMostStages, slabs});
        if (stages > std::exchange(tiling.stages, stages) && stages >= std::min<int64_t>(slabs, 3))
          tilings.push_back(tiling);
      }
    }
  }
  return tilings;
}

/// The rates are of one multiprocessor in a cycle, from NVIDIA's figures for the A100 and the H100.
double estimateCycles(const Product &product, const Tiling &tiling, int64_t batches, int64_t rows,
                      TargetAttr target) {
  constexpr double kBytesFromCache = 32, kSharedBytes = 128, kLatency = 600;
  constexpr double kClusterBarriers = 400, kLaunch = 4000;
  auto real = [](int64_t number) { return static_cast<double>(number); };
  double elementBytes = real(byteWidth(product.dtype)), area = real(tiling.rows * tiling.columns);
  double productsPerCycle = tiling.multiplier == Multiplier::Lanes ? 64
                            : tiling.multiplier == kGroup          ? 3600 / elementBytes
                                                                   : 2000 / elementBytes;
  // Each warp reads its own fragments. A warpgroup reads them once.
  int64_t readers = tiling.multiplier == kGroup ? tiling.warpsDown / 4 : tiling.warpsDown;
  double fragments = real(tiling.rows * tiling.warpsAcross + tiling.columns * readers);
  double multiplying = real(tiling.depthBytes) *
                       std::max(area / elementBytes / productsPerCycle, fragments / kSharedBytes);
  double copying = real(stageBytesOf(tiling)) / kBytesFromCache;
  double slabs = real(product.slabsOf(tiling).estimate());
  double busy = slabs * (std::max(multiplying, copying) + std::min(multiplying, copying) / 4) +
                8 * area * real(tiling.warpsDeep) / kSharedBytes;
  double waiting = kLatency * (1 + slabs / real(tiling.stages));

  double blocks = real(batches) * real(llvm::divideCeilSigned(rows, tiling.rows)) *
                  real(product.gridOf(tiling)[2].estimate() * tiling.splits);
  double turns = std::ceil(blocks / real(target.multiprocessors()));
  // A second block, of this kernel or of the next, does its waiting meanwhile.
  bool leavesRoom = tiling.stages * stageBytesOf(tiling) <= kHalfOfSharedBytes;
  double joining = tiling.splits == 1 ? 0 : target.hasClusters() ? kClusterBarriers : kLaunch;
  return turns * busy + (leavesRoom ? std::ceil(turns / 2) : turns + 1) * waiting + joining;
}

} // namespace kiln::cuda
