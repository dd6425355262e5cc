#pragma once

#include "dialects/exec/Ops.h"

namespace kiln::exec {

/// The parts of an `exec.kernel`, as schedules and emitters see them.
struct Kernel {
  struct Result {
    /// Only elementwise ops lie between it and the anchor.
    mlir::Value value;
    /// The order in which its dimensions are stored.
    llvm::SmallVector<int64_t> layout;

    /// Where element `index` of `value` goes in memory.
    Size offsetOf(llvm::ArrayRef<Size> index) const;
  };

  explicit Kernel(KernelOp op);

  template <typename Op>
  Op anchorAs() const {
    return mlir::cast<Op>(anchor);
  }
  template <typename Attr>
  Attr scheduleAs() const {
    return mlir::cast<Attr>(KernelOp(op).getScheduleAttr());
  }

  bool isTied() const { return KernelOp(op).getTies().has_value(); }
  /// The insertion of a kernel whose result is tied, else null.
  InsertOp insertion() const;
  /// The tensors whose every element is computed and stored: the results, or a tied one's update.
  llvm::SmallVector<mlir::Value> computed() const;
  /// Their one shape.
  Shape shape() const;
  /// Whether there is no element to store.
  bool isEmpty() const { return results.empty() || product(shapeOf(results[0].value)) == 0; }

  /// The number by which a fault in `faulty` is reported.
  int64_t faultCode(mlir::Operation *faulty) const;
  /// The work of one dispatch.
  Size flops() const;
  Size bytes() const;

  KernelOp op;
  /// Null in a kernel of inlinable ops alone.
  mlir::Operation *anchor = nullptr;
  /// One that the anchor's staged operand is made from, or null.
  NormalizeOp stagedNorm;
  llvm::SmallVector<Result, 1> results;
};

/// A dispatch and the one after it.
struct Link {
  Link(DispatchOp before, DispatchOp after, mlir::SymbolTable &symbols);

  Kernel first, next;
  /// The arguments of `next` that are results of `first`.
  llvm::SmallVector<unsigned, 1> fed;
  /// Whether nothing else reads those results.
  bool isPrivate = true;
};

/// Whether `norm` has the rows of `staged`, an operand that the target stages, and so can be in its
/// kernel if only elementwise ops and reshapes lie between them.
bool hasRowsOf(NormalizeOp norm, mlir::OpOperand &staged);

/// The kernel's legal schedules, cheapest first. Once its operand is packed, only those that read
/// that packing are left.
llvm::SmallVector<mlir::Attribute> rankSchedules(KernelOp kernel);

/// Succeeds if the kernel may have `schedule`, and else says at `location` what it may have.
mlir::LogicalResult checkSchedule(KernelOp kernel, mlir::Attribute schedule,
                                  mlir::Location location);

/// The packing that the kernel's schedule wants and its operand does not have yet, or null.
PackingAttr missingPacking(KernelOp kernel);

} // namespace kiln::exec
