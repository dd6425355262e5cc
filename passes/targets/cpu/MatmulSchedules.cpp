// What a matmul can read in place, and how it can be cut up.

#include "passes/graph/Views.h"
#include "passes/targets/cpu/KernelKinds.h"
#include "passes/targets/cpu/Tiles.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// A shorter task is not worth handing out. A step is one row of a panel against one tile.
constexpr int64_t kLeastSteps = 1024;
constexpr int64_t kNearBytes = int64_t{20} * 1024;
/// What a price gains by straying from the blocking that the rules below give.
constexpr double kStrayed = 1.03;
constexpr double kWidenedInPairs = 0.95;

/// Whether `[B, M, T, R]` can be read through views from the memory of `source`: each run of `R` is
/// contiguous there, and run `t` is the same distance from the start of every row.
bool isReadableAsRuns(Value lhs, Value source) {
  if (lhs == source)
    return true;
  Index at = symbolicIndex("#", shapeOf(lhs));
  auto offset = [&](Index index) { return traceViews(lhs, std::move(index), source).offset; };
  Size rowStart = offset({at[0], at[1], 0, 0});
  Size runStart = offset({0, 0, at[2], 0}) - offset({0, 0, 0, 0});
  return offset(at) == rowStart + runStart + at[3];
}

bool readsArguments(exec::RowMatmulOp op) {
  Value rhs = op.storedRhs().get();
  auto unpack = rhs.getDefiningOp<exec::UnpackOp>();
  Value source = skipViews(op.getLhs());
  return isa<BlockArgument>(unpack ? unpack.getInput() : rhs) && isa<BlockArgument>(source) &&
         isReadableAsRuns(op.getLhs(), source);
}

int64_t guess(const Size &size) { return std::max<int64_t>(size.estimate(), 1); }

/// The target's microkernels for the op's right operand, and for `lhs` if that is given.
SmallVector<const Microkernel *> fittingMicrokernels(exec::RowMatmulOp op, std::optional<DType> lhs,
                                                     TargetAttr target) {
  return llvm::filter_to_vector(
      microkernelsFor(lhs, dtypeOf(op.getRhs()), dtypeOf(op), target), [&](auto *each) {
        return mod(shapeOf(op.getLhs()).back(), each->stride()) == 0 &&
               (!op.expansion() || ExpandNibblesOp::kHeader % each->stride() == 0);
      });
}

/// Whether a tile can take several panels side by side.
bool joinsPanels(exec::RowMatmulOp op) {
  Shape rhs = shapeOf(op.getRhs());
  return !op.expansion() && rhs[1].isConstant() && rhs[2].isConstant();
}

/// Panels for all of the target's peers, as deep as any needs. They are as wide as the first would
/// have them, or a whole part of that, since several panels are read faster than a part of one.
/// Each peer comes to the same, because its form of the left operand has no say.
exec::PackingAttr packingForPeers(exec::RowMatmulOp op, TargetAttr target) {
  std::vector<TargetAttr> peers = target.sharersOfWeights();
  SmallVector<const Microkernel *> choices = fittingMicrokernels(op, std::nullopt, peers.front());
  if (peers.size() == 1 || choices.empty())
    return nullptr;
  Shape rhs = shapeOf(op.getRhs());
  const Microkernel *best = std::ranges::min(
      choices, {}, [&](const Microkernel *each) { return cyclesPerRow(*each, rhs[1], rhs[2]); });
  int64_t depth = best->stride();
  for (TargetAttr peer : peers)
    for (const Microkernel *each : fittingMicrokernels(op, std::nullopt, peer))
      depth = std::max(depth, each->product.group);
  int64_t line = kCacheLineBytes / byteWidth(dtypeOf(op));
  bool isCut = joinsPanels(op) && best->columns % line == 0 &&
               peers.back().getVectorBytes() < peers.front().getVectorBytes();
  return exec::PackingAttr::get(target.getContext(), isCut ? line : best->columns, depth);
}

bool canRead(exec::RowMatmulOp op, const Microkernel &microkernel, exec::PackingAttr packing) {
  if (microkernel.depth > 1)
    return packing == ownPacking(microkernel, packing.getContext());
  int64_t columns = packing.getColumns();
  bool joins =
      joinsPanels(op) && microkernel.columns % columns == 0 && columns % microkernel.lanes == 0;
  return (columns % microkernel.columns == 0 || joins) &&
         packing.getDepth() % microkernel.stride() == 0;
}

class Blocking {
public:
  Blocking(exec::RowMatmulOp op, const Microkernel &microkernel, exec::PackingAttr packing,
           TargetAttr target)
      : microkernel(microkernel), packing(packing),
        width(std::max(packing.getColumns(), microkernel.columns)), context(target.getContext()),
        isExpanded(op.expansion()),
        // Threads that share out the rows each keep to their own from kernel to kernel, and so pass
        // less between their caches. But each reads all the weights.
        halvedFrom(2 * architectureOf(target).rowsToHideWeights(target)), lhs(shapeOf(op.getLhs())),
        depth(lhs[2] * lhs[3]),
        steps(std::max<int64_t>(guess(depth) / microkernel.product.group, 1)),
        panels(ceilDiv(shapeOf(op).back(), width)), tiles(ceilDiv(lhs[1], microkernel.rows)),
        // Such weights can be used again cheaply, so their blocks are short and the rows stay in
        // cache too. Other weights should be read as few times as possible.
        staysInCache(guess(panels) * guess(depth) * width * byteWidth(dtypeOf(op.getRhs())) <=
                     target.getCacheBytes() / 2),
        mostTiles(staysInCache ? std::max<int64_t>(8, kLeastSteps / steps / guess(panels)) : 48),
        slab(slabBytes(target) / (width * byteWidth(microkernel.product.right))) {}

  MatmulAttr preferred() const { return with(slab, mostTiles, groupSize(slab)); }

  SmallVector<MatmulAttr> others() const {
    int64_t shallow = std::max<int64_t>(std::min(slab, guess(depth)) / 2, 1);
    return {
        with(shallow, mostTiles, 1), with(2 * slab, mostTiles, groupSize(2 * slab)),
        with(slab, mostTiles, 1),
        with(slab, std::max<int64_t>(std::min(mostTiles, guess(tiles)) / 4, 1), groupSize(slab))};
  }

private:
  int64_t slabBytes(TargetAttr target) const {
    // Nibbles that are expanded for one tile should not leave the first-level cache.
    if (isExpanded && tiles == 1)
      return kNearBytes;
    // A thread's last slab prefetches one in vain, which only many tiles can hide.
    constexpr int64_t kBytesForTile = int64_t{16} * 1024;
    int64_t most = target.getCacheBytes() / 8;
    return staysInCache || tiles == 1 ? most : std::min(most, guess(tiles) * kBytesForTile);
  }

  /// Shallow panels are taken several at a time, as many as make up a slab.
  int64_t groupSize(int64_t depthBlock) const {
    if (!panels.isConstant() || !depth.isConstant() || guess(depth) > depthBlock)
      return 1;
    int64_t forThreads = guess(panels) * guess(lhs[0] * ceilDiv(tiles, mostTiles)) / kWantedTasks;
    int64_t forWork = kLeastSteps / steps / std::min(guess(tiles), mostTiles);
    int64_t most = std::clamp<int64_t>(std::max(forThreads, forWork), 1, depthBlock / guess(depth));
    return llvm::divideCeilSigned(guess(panels), llvm::divideCeilSigned(guess(panels), most));
  }

  MatmulAttr with(int64_t depthBlock, int64_t most, int64_t group) const {
    int64_t least = std::max<int64_t>(kLeastSteps / steps / group, staysInCache ? 2 : 6);
    return MatmulAttr::get(
        context, microkernel.name(),
        std::max<int64_t>(std::min(depthBlock, depth.constant().value_or(depthBlock)), 1),
        unrollFor(lhs[3], microkernel, packing.getDepth()), group, most, least,
        lhs[0] == 1 && !isExpanded ? halvedFrom : 0,
        packing == ownPacking(microkernel, context) ? nullptr : packing);
  }

  const Microkernel &microkernel;
  exec::PackingAttr packing;
  int64_t width;
  MLIRContext *context;
  bool isExpanded;
  int64_t halvedFrom;
  Shape lhs;
  Size depth;
  int64_t steps;
  Size panels, tiles;
  bool staysInCache;
  int64_t mostTiles, slab;
};

} // namespace

Candidates matmulSchedules(const Kernel &kernel, TargetAttr target) {
  auto op = kernel.anchorAs<exec::RowMatmulOp>();
  Candidates candidates;
  if (!readsArguments(op))
    return candidates;
  Shape rhs = shapeOf(op.getRhs());
  SmallVector<const Microkernel *> usable = fittingMicrokernels(op, dtypeOf(op.getLhs()), target);
  exec::PackingAttr shared = packingForPeers(op, target);
  auto readsShared = [&](const Microkernel *each) { return shared && canRead(op, *each, shared); };
  // Otherwise, as for weights of a column or two, this CPU gets a copy of its own.
  bool shares = llvm::any_of(usable, readsShared);
  for (const Microkernel *microkernel : usable) {
    if (shares && !readsShared(microkernel))
      continue;
    exec::PackingAttr packing = shares ? shared : ownPacking(*microkernel, target.getContext());
    Blocking blocking(op, *microkernel, packing, target);
    double cycles = cyclesPerRow(*microkernel, rhs[1], rhs[2]);
    if (widensInPairs(*microkernel, dtypeOf(op.getRhs()), packing.getColumns(), packing.getDepth()))
      cycles *= kWidenedInPairs;
    candidates.push_back({blocking.preferred(), priceOf(cycles)});
    for (MatmulAttr other : blocking.others())
      candidates.push_back({other, priceOf(cycles * kStrayed)});
  }
  return candidates;
}

OpOperand &matmulUseInMemory(OpOperand &operand) {
  if (operand.getOperandNumber() == 1)
    return cast<exec::RowMatmulOp>(operand.getOwner()).storedRhs();
  SmallVector<OpOperand *> uses{&operand};
  while (isView(uses.back()->get()))
    uses.push_back(&uses.back()->get().getDefiningOp()->getOpOperand(0));
  // The furthest that serves: a copy of an image is far smaller than one of its windows.
  while (!isReadableAsRuns(operand.get(), uses.back()->get()))
    uses.pop_back();
  return *uses.back();
}

} // namespace kiln::cpu
