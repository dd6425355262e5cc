#pragma once

#include "passes/targets/common/Pricing.h"
#include "passes/targets/cpu/Task.h"

namespace kiln::cpu {

/// The kernels that have one kind of anchor.
struct KernelKind {
  /// Lists and prices a kernel's legal schedules.
  Candidates (*schedules)(const Kernel &, TargetAttr);
  /// Writes one task, as the kernel's schedule says.
  void (*emit)(Task &);
};

/// Null for an anchor that the CPU does not have.
const KernelKind *kindOf(const Kernel &kernel);

extern const KernelKind kLoops, kMatmul, kAttention, kReduce, kRows, kQuantizeRows, kScan, kSort,
    kSelect, kScatter, kToWinograd, kFromWinograd, kAttendInParts, kJoinParts;

/// The best width for vectors along a dimension of `extent` elements.
int64_t lanesFor(const Size &extent, TargetAttr target);
/// The schedules of a kernel whose vectors run along a dimension of `extent` elements.
Candidates vectorSchedules(const Size &extent, TargetAttr target);
/// The same for the last dimension of the kernel's anchor.
Candidates lastDimensionSchedules(const Kernel &kernel, TargetAttr target);

/// For a kernel with no anchor, whose neighbours in memory are not those of its result.
Candidates transposingSchedules(const Kernel &kernel, TargetAttr target);
void emitTransposing(Task &task);

Candidates attentionSchedules(const Kernel &kernel, TargetAttr target);
Candidates matmulSchedules(const Kernel &kernel, TargetAttr target);
/// A matmul reads memory directly: its rhs as it lies, and its lhs through simple views.
mlir::OpOperand &matmulUseInMemory(mlir::OpOperand &operand);

} // namespace kiln::cpu
