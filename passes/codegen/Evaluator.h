#pragma once

#include "passes/codegen/Arithmetic.h"
#include "passes/kernels/Indexing.h"
#include "passes/kernels/Kernel.h"

#include <map>

namespace kiln {

/// What the code of one kernel is written with.
struct KernelFrame {
  const Kernel &kernel;
  Emitter &emitter;
  Arithmetic &arithmetic;
  /// A pointer per argument of the kernel, to its result, and to its `abi::Fault`.
  llvm::SmallVector<mlir::Value> arguments;
  mlir::Value result;
  mlir::Value fault;
};

/// Computes elements of a kernel's tensors, one vector at a time. This is what fusion comes to: a
/// view changes the index, and every other inlinable op becomes arithmetic on loaded values.
class Evaluator {
public:
  using Value = mlir::Value;

  explicit Evaluator(KernelFrame &frame, Lanes lanes = {})
      : frame(frame), emitter(frame.emitter), lanes(std::move(lanes)) {}

  Value at(Value tensor, Index index);
  /// Zero where `index` is out of range.
  Value atOrZero(Value tensor, const Index &index) {
    return atIfInside(tensor, index, {}, zeroOf(tensor));
  }

  /// Finishes element `index` of the kernel's value, given its anchor's, and stores it.
  void storeResult(const Index &index, Value anchorElement = nullptr);

  /// Writes element `index` of the op's updates into the result, which holds its base.
  void applyUpdate(InsertOp op, const Index &index);
  void applyUpdate(ScatterOp op, const Index &index);

  /// The position that `indices` and `dims` give in `shape`, as `kiln.gather` defines it, and
  /// whether it is in range. Where it is not, `op` faults.
  std::pair<Index, Value> place(mlir::Operation *op, mlir::ValueRange indices,
                                llvm::ArrayRef<int64_t> dims, bool wrap, const Shape &shape,
                                const Index &index);

private:
  Value compute(mlir::Operation *op, const Index &index);
  Value map(MapOp op, const Index &index);
  Value cast(CastOp op, const Index &index);
  Value concat(ConcatOp op, const Index &index);
  Value insert(InsertOp op, const Index &index);
  Value gather(GatherOp op, const Index &index);

  /// An element of `tensor` in the lanes that meet `condition`, and `otherwise` in the rest.
  Value atWhere(Value condition, Value tensor, const Index &index, Value otherwise);
  /// The same for the lanes where `index` is in range and `conditions` hold.
  Value atIfInside(Value tensor, Index index, Shape conditions, Value otherwise);
  Value zeroOf(Value tensor);
  void fault(mlir::Operation *op, Value condition, mlir::ValueRange values = {});

  KernelFrame &frame;
  Emitter &emitter;
  Lanes lanes;
  Value anchorElement;
  std::map<std::pair<void *, std::string>, Value> known;
};

} // namespace kiln
