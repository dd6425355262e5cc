#pragma once

#include "dialects/ts/Ops.h"
#include "passes/frontend/Strides.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln::ts {

/// Whether `method` writes to a tensor, or looks at the memory behind one.
bool dependsOnAliasing(mlir::func::FuncOp method);

/// Which tensors of an inferred method share memory. A tensor is a view of another, or else a
/// root. A root may be linked to older tensors, which is followed exactly, and may overlap other
/// roots in ways that are not.
class Aliases {
public:
  /// Where `condition` holds, a result of control flow is the very tensor `source`, or what a
  /// branch makes of it by taking `views` in turn.
  struct Link {
    mlir::Value source;
    Size condition;
    llvm::SmallVector<mlir::Value, 0> views;
  };

  /// The method must read each parameter once.
  mlir::LogicalResult analyze(mlir::func::FuncOp method);

  /// For a method that is still being built: analyses what `value` is made from, in `module`.
  mlir::LogicalResult analyzeUpTo(mlir::Value value, mlir::Block &entry, mlir::ModuleOp module);

  const Strided &layoutOf(mlir::Value value) const { return nodeOf(value).layout; }
  /// Whether a root is new memory, whatever path the program takes.
  bool ownsItsStorage(mlir::Value root) const {
    return nodeOf(root).origins.size() == 1 && linksOf(root).empty();
  }
  /// Whether `value` is contiguous, and all of its storage.
  bool spansItsStorage(mlir::Value value) const;
  /// The tensor that `value` is a view of; null for a root.
  mlir::Value parentOf(mlir::Value value) const { return nodeOf(value).parent; }
  /// Whether each element of a view is a different element of its parent.
  bool isWritable(mlir::Value view) const { return nodeOf(view).isWritable; }
  llvm::ArrayRef<Link> linksOf(mlir::Value root) const { return nodeOf(root).links; }
  /// The roots that a write to `value` changes.
  llvm::SmallVector<mlir::Value> rootsOf(mlir::Value value) const;
  /// The roots that `op` and the ops inside it change.
  llvm::SmallVector<mlir::Value> writtenIn(mlir::Operation *op) const;

  /// The roots that may hold some of the memory of `root`, in ways that are not followed. It is
  /// among them if it stands for a list that may hold one tensor twice.
  llvm::SmallVector<mlir::Value> overlapping(mlir::Value root) const;
  /// Whether two tensors may share memory in any way.
  bool mayShare(mlir::Value a, mlir::Value b) const;

private:
  /// The value for which memory was allocated, and the loop in whose earlier iteration it was.
  using Origin = std::pair<mlir::Value, mlir::Operation *>;
  using Origins = llvm::SmallSetVector<Origin, 2>;

  struct Node {
    Strided layout;
    mlir::Value parent;
    bool isWritable = true;
    llvm::SmallVector<Link, 0> links;
    Origins origins;
  };

  const Node &nodeOf(mlir::Value value) const;
  Node &addRoot(mlir::Value value, bool isContiguous);
  Origins originsOf(mlir::Value value) const;

  mlir::LogicalResult visit(mlir::Block &block);
  mlir::LogicalResult visit(mlir::Operation &op);
  void visitCall(OperatorOp op);
  void visitBranch(BranchOp op);
  mlir::LogicalResult visitLoop(WhileOp op);

  llvm::DenseMap<mlir::Value, Node> nodes;
  llvm::DenseMap<Origin, llvm::SmallVector<mlir::Value>> holders;
  /// The lists of run-time length that were made of parts which may share memory.
  llvm::DenseSet<mlir::Value> repeating;
  mlir::ModuleOp module;
  mlir::SymbolTableCollection symbols;
  /// The ops of the entry block that `analyzeUpTo` has seen. Others may yet be thrown away.
  llvm::DenseSet<mlir::Operation *> seen;
};

} // namespace kiln::ts
