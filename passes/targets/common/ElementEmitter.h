#pragma once

#include "dialects/exec/Kernel.h"
#include "dialects/kiln/Indexing.h"
#include "passes/targets/common/Arithmetic.h"

#include <map>

namespace kiln {

using exec::Kernel;

/// What the code of one kernel is written with.
struct KernelFrame {
  const Kernel &kernel;
  Emitter &emitter;
  Arithmetic &arithmetic;
  /// A pointer per argument of the kernel, per result, and to its `abi::Fault`.
  llvm::SmallVector<mlir::Value> arguments;
  llvm::SmallVector<mlir::Value> results;
  mlir::Value fault;
  /// The faults of the kernels that its launch runs before it.
  int64_t earlierFaults = 0;

  /// `tensor` is an argument of the kernel.
  mlir::Value memoryOf(mlir::Value tensor) const {
    return arguments[mlir::cast<mlir::BlockArgument>(tensor).getArgNumber()];
  }
};

/// Emits the code for elements of a kernel's tensors, one vector at a time.
class ElementEmitter final : public ElementBuilder {
public:
  explicit ElementEmitter(KernelFrame &frame, Lanes lanes = {})
      : frame(frame), emitter(frame.emitter), arithmetic(frame.arithmetic),
        lanes(std::move(lanes)) {}

  Value at(Value tensor, Index index) override;
  /// Zero where `index` is out of range.
  Value atOrZero(Value tensor, const Index &index) {
    return atIfInside(tensor, index, {}, zero(dtypeOf(tensor)));
  }

  /// Has `element` stand for whichever element of `tensor` is asked for.
  void give(Value tensor, Value element) { given[tensor] = element; }
  /// Finishes element `index` of each of `Kernel::computed`, given the anchor's, and stores it.
  void storeResults(const Index &index, Value anchorElement = nullptr);
  /// Writes element `index` of the op's updates into the result, which holds its base.
  void applyUpdate(ScatterOp op, const Index &index);

private:
  Value atIfInside(Value tensor, Index index, Shape conditions, Value otherwise) override;
  Value atWhere(Value condition, Value tensor, const Index &index, Value otherwise) override;
  void fault(mlir::Operation *op, Value condition, llvm::ArrayRef<Value> values) override;

  Value constant(mlir::TypedAttr value, DType dtype) override {
    return arithmetic.constant(value, dtype);
  }
  Value zero(DType dtype) override { return emitter.zero(arithmetic.registerType(dtype)); }
  Value evaluate(const Size &size) override { return emitter.evaluate(size, lanes); }
  Size name(Value element, const Size &extent) override { return emitter.define(element, extent); }
  Value apply(Function function, DType dtype, llvm::ArrayRef<Value> operands) override {
    return arithmetic.apply(function, dtype, operands);
  }
  Value convert(Value element, DType from, DType to) override {
    return arithmetic.convert(element, from, to);
  }
  Value scale(Value element, Value factor) override {
    return arithmetic.number(element).timesLoosely(arithmetic.number(factor));
  }
  Value saturate(Value element, Value zero, DType dtype) override {
    return arithmetic.saturate(element, zero, dtype);
  }
  Value overflows(Value element, Value converted, DType from, DType to) override {
    return arithmetic.overflows(element, converted, from, to);
  }

  KernelFrame &frame;
  Emitter &emitter;
  Arithmetic &arithmetic;
  Lanes lanes;
  llvm::SmallDenseMap<Value, Value, 2> given;
  std::map<std::pair<void *, std::string>, Value> known;
};

} // namespace kiln
