#pragma once

#include "dialects/kiln/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln {

/// The parts of a function that `--kiln-fuse` made.
struct Kernel {
  explicit Kernel(mlir::func::FuncOp function);

  mlir::func::FuncOp function;
  /// Null in a kernel of inlinable ops alone.
  mlir::Operation *anchor = nullptr;
  /// What the kernel computes. Only elementwise ops lie between it and the anchor.
  mlir::Value value;
  /// The order in which the dimensions of `value` are stored.
  llvm::SmallVector<int64_t> layout;

  /// Where element `index` of `value` goes in the result.
  Size offsetOf(llvm::ArrayRef<Size> index) const;
  /// The number by which a fault in `op` is reported.
  int64_t faultCode(mlir::Operation *op) const;
  /// The work of one launch.
  Size flops() const;
  Size bytes() const;
};

/// What to tell the user when `op` meets bad data. Empty for an op that cannot.
std::string faultMessage(mlir::Operation *op);

inline Size bytesOf(mlir::Type type) { return product(shapeOf(type)) * byteWidth(dtypeOf(type)); }

/// Whether `operand` is read only to mend a tile of Winograd's method that is not finite.
bool isWinogradSource(mlir::OpOperand &operand);

} // namespace kiln
