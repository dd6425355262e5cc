#include "passes/targets/cuda/KernelKinds.h"

using namespace mlir;

namespace kiln::cuda {

static constexpr KernelKind kEmpty{
    [](const Kernel &, TargetAttr target) {
      return Candidates{{LoopsAttr::get(target.getContext(), 1, kWarpSize), priceOf(0)}};
    },
    [](const Kernel &) { return Steps(); }};

const KernelKind *kindOf(const Kernel &kernel) {
  static const llvm::StringMap<const KernelKind *> byAnchor = {
      {exec::RowMatmulOp::getOperationName(), &kMatmul},
      {AttentionOp::getOperationName(), &kAttention},
      {ReduceOp::getOperationName(), &kReduce},
      {SoftmaxOp::getOperationName(), &kRows},
      {NormalizeOp::getOperationName(), &kRows},
      {QuantizeRowsOp::getOperationName(), &kQuantizeRows},
      {ScanOp::getOperationName(), &kScan},
      {ArgsortOp::getOperationName(), &kSort},
      {ScatterOp::getOperationName(), &kScatter},
  };
  if (kernel.isEmpty())
    return &kEmpty;
  if (auto matmul = dyn_cast_if_present<exec::RowMatmulOp>(kernel.anchor);
      matmul && isMatvec(matmul))
    return &kMatvec;
  return kernel.anchor ? byAnchor.lookup(kernel.anchor->getName().getStringRef()) : &kLoops;
}

/// Small blocks, where there is little work, reach more multiprocessors.
int64_t threadsFor(const Size &groups, int64_t size, TargetAttr target) {
  if (size > kWarpSize)
    return size;
  int64_t share = std::clamp<int64_t>(groups.estimate() / target.multiprocessors(), 0, 256);
  return std::clamp<int64_t>(llvm::bit_floor<uint64_t>(share * size), 64, 256);
}

Segments::Segments(const Size &lines, const Size &total, int64_t unit, TargetAttr target)
    : total(total) {
  // A thread takes at least so many elements, and later at most so many segments' totals.
  constexpr int64_t kFewestTurns = 16, kMostTotals = 128;
  constexpr int64_t kThreadsWanted = 1024;
  Size wanted = floorDiv(target.multiprocessors() * kThreadsWanted, max(lines, 1) * unit);
  Size possible = min(floorDiv(total, kFewestTurns * unit), kMostTotals * unit);
  count = less(1, possible) == 0 ? 1 : max(min(wanted, possible), 1);
  length = ceilDiv(total, count * unit) * unit;
}

Candidates rowSchedules(const Size &rows, int64_t lanes, int64_t preferred,
                        ArrayRef<int64_t> others, TargetAttr target) {
  Candidates candidates;
  for (int64_t group : llvm::concat<const int64_t>(ArrayRef(preferred), others))
    candidates.push_back(
        {RowsAttr::get(target.getContext(), lanes, group, threadsFor(rows, group, target)),
         priceOf(doublingsFrom(preferred, group))});
  return candidates;
}

} // namespace kiln::cuda
