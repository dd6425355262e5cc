#pragma once

#include "passes/targets/common/Pricing.h"
#include "passes/targets/cuda/ThreadBlock.h"

namespace kiln::cuda {

/// Writes one launch. Most kernels take a single one.
using Step = std::function<void(ThreadBlock &)>;
using Steps = llvm::SmallVector<Step, 1>;

/// The kernels that have one kind of anchor.
struct KernelKind {
  /// Lists and prices a kernel's legal schedules.
  Candidates (*schedules)(const Kernel &, TargetAttr);
  /// The launches that the kernel's schedule asks for.
  Steps (*steps)(const Kernel &);
};

template <void (*emit)(ThreadBlock &)>
Steps oneStep(const Kernel &) {
  return {emit};
}

inline TargetAttr targetOf(const Kernel &kernel) {
  return mlir::cast<TargetAttr>(exec::targetOf(kernel.op));
}

/// Null for an anchor that the GPU does not have.
const KernelKind *kindOf(const Kernel &kernel);

extern const KernelKind kLoops, kMatmul, kMatvec, kAttention, kReduce, kRows, kQuantizeRows, kScan,
    kSort, kScatter;

/// The threads of a block that holds some of `groups` groups of `size`.
int64_t threadsFor(const Size &groups, int64_t size, TargetAttr target);

/// For `rows` rows, groups of the `preferred` size and of the `others`.
Candidates rowSchedules(const Size &rows, int64_t lanes, int64_t preferred,
                        llvm::ArrayRef<int64_t> others, TargetAttr target);

/// Long lines that are too few to occupy the GPU, cut into parts for groups of `unit` threads.
struct Segments {
  Segments(const Size &lines, const Size &total, int64_t unit, TargetAttr target);

  /// The elements that a segment has of the line. The last ones may have none.
  Size lengthOf(const Size &segment) const { return min(length, max(total - segment * length, 0)); }

  /// `count` is 1 for lines that are left whole, and `length` is a multiple of the unit.
  Size total, count, length;
};

/// The ways to go through the elements of `values`, which have one shape.
Candidates loopSchedules(llvm::SmallVector<mlir::Value> values, TargetAttr target);
/// Stores each element of the results, with those of `source`, if given, in the anchor's place.
void emitLoops(ThreadBlock &block, LoopsAttr schedule, mlir::Value source = nullptr);

/// Whether the op has so few rows that it is `kMatvec`'s.
bool isMatvec(exec::RowMatmulOp op);

/// Whether a block can hold the op's heads.
bool fitsAttentionKernel(AttentionOp op);

} // namespace kiln::cuda
