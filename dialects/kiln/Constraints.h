#pragma once

#include "dialects/kiln/Types.h"

#include "mlir/IR/Operation.h"

namespace kiln {

/// Reports the first constraint that an op breaks. It converts to whether all have held.
class Constraints {
public:
  explicit Constraints(mlir::Operation *op) : op(op) {}

  Constraints &need(bool holds, const llvm::Twine &message) {
    if (ok && !holds)
      op->emitOpError() << "needs " << message;
    ok &= holds;
    return *this;
  }

  Constraints &needDim(int64_t dim, mlir::Value tensor) {
    return need(dim >= 0 && dim < rankOf(tensor), "a dimension below the rank");
  }

  Constraints &needResult(llvm::ArrayRef<Size> shape, DType dtype) {
    mlir::Value result = op->getResult(0);
    if (shapeOf(result) == shape && dtypeOf(result) == dtype)
      return *this;
    return need(false, "a result of shape " + toString(shape) + " and dtype " + nameOf(dtype));
  }

  /// `count` elements from `start`, `step` apart, must lie in `0..extent`.
  Constraints &needInBounds(const Size &start, const Size &step, const Size &count,
                            const Size &extent) {
    Size last = start + (count - 1) * step;
    auto outside = [&](const Size &at) { return less(at, 0) == 1 || less(at, extent) == 0; };
    return need(less(0, count) != 1 || !(outside(start) || outside(last)), "to stay in bounds");
  }

  explicit operator bool() const { return ok; }
  operator mlir::LogicalResult() const { return mlir::success(ok); }

private:
  mlir::Operation *op;
  bool ok = true;
};

} // namespace kiln
