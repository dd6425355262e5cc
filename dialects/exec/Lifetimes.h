#pragma once

#include "dialects/exec/Ops.h"

namespace kiln::exec {

/// Numbers a program's ops in order, and finds when the memory of each launch's result is written
/// and when it is last read. Two results can share a buffer if one ends before the other starts.
class Lifetimes {
public:
  explicit Lifetimes(ProgramOp program);

  int64_t start(mlir::Value result) const { return times.at(result.getDefiningOp()); }
  int64_t end(mlir::Value result) const { return ends.at(result); }

private:
  void visit(mlir::Operation *op);
  void alias(mlir::Value value, mlir::Value source);

  /// An op with regions comes after their contents.
  llvm::DenseMap<mlir::Operation *, int64_t> times;
  llvm::DenseMap<mlir::Value, int64_t> ends;
  /// The results whose memory a value may be.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value>> owners;
};

/// The next dispatch, if only reshapes and reads lie between. Else null.
DispatchOp dispatchAfter(DispatchOp dispatch);

/// What `value` is a reshape of, or `value` itself. In a program the two share their memory.
mlir::Value skipReshapes(mlir::Value value);

/// Whether the shapes of the program's arguments give the value of each of `sizes`.
bool isKnownOnEntry(ProgramOp program, llvm::ArrayRef<Size> sizes);

/// The result of a launch that can be written straight to the program's output `index`, or null.
mlir::OpResult resultForOutput(ProgramOp program, unsigned index);

} // namespace kiln::exec
