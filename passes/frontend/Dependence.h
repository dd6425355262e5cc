// Which tensors autograd would trace back to which.
#pragma once

#include "dialects/ts/Ops.h"

namespace kiln::ts {

/// The tensors among the arguments of a call through which its results have gradients.
llvm::SmallVector<mlir::Value> differentiableArguments(mlir::Operation *call);

class Dependence {
public:
  enum class Answer : uint8_t { No, Maybe, Yes };

  /// Follows the ops of `blocks` in order, from the tensors for which `isSource` holds. Each block
  /// after the first belongs to a branch or a loop that is still being built.
  Dependence(llvm::ArrayRef<mlir::Block *> blocks, llvm::function_ref<bool(mlir::Value)> isSource);

  Answer of(mlir::Value tensor) const;

private:
  using Test = llvm::function_ref<bool(mlir::Value)>;

  void visit(mlir::Block &block, Test isSource);
  void visitCall(mlir::Operation *call);
  void visitBranch(BranchOp op, Test isSource);
  void visitLoop(WhileOp op, Test isSource);
  /// Whether that changed anything.
  bool raise(mlir::Value value, Answer answer);
  /// The tensor whose memory a view shows. Null stands for whatever control flow may hand on.
  mlir::Value storageOf(mlir::Value tensor) const;

  llvm::DenseMap<mlir::Value, Answer> answers;
  llvm::DenseMap<mlir::Value, mlir::Value> storages;
  /// The storages that a dependent value has been written to.
  llvm::DenseSet<mlir::Value> written;
};

} // namespace kiln::ts
