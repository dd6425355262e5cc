#pragma once

#include "dialects/exec/Ops.h"

namespace kiln::exec {

/// Finds the values whose memory may be overwritten. Such memory has an *owner*: a tensor that a
/// loop carries, a state that the method replaces, or an input that it writes to. It passes from
/// value to value through reshapes, updates in place, branches and loops, each time by a last use.
class Ownership {
public:
  /// The operand whose memory an op's first result takes, or null.
  using Updated = std::function<mlir::OpOperand *(mlir::Operation *)>;

  Ownership(mlir::FunctionOpInterface function, Updated updated);
  /// The updates are its tied dispatches and extensions.
  explicit Ownership(ProgramOp program);

  /// A loop's argument, the result of a `kiln.read_state` or a function's argument; else null.
  mlir::Value ownerOf(mlir::Value value) const { return resolve(origins.lookup(value)); }
  /// Whether the memory outlasts the call, and so must be put back if that fails.
  static bool persists(mlir::Value owner);
  /// Whether `use` hands the memory of its value on, and so must be the last to see it.
  bool handsOn(mlir::OpOperand &use) const { return links.contains(&use) && ownerOf(use.get()); }

private:
  void visit(mlir::Block &block);
  void visit(IfOp op);
  void visit(WhileOp op);
  /// Gives the origin of the value, if this is its last use.
  mlir::Value link(mlir::OpOperand &use);
  mlir::Value resolve(mlir::Value origin) const;

  Updated updated;
  /// The nearest would-be owner. A loop's argument is one only if it comes back to its own place.
  llvm::DenseMap<mlir::Value, mlir::Value> origins;
  /// For a loop's argument, the origin of its first value, whose memory it then goes on with.
  llvm::DenseMap<mlir::Value, mlir::Value> outerOrigins;
  llvm::DenseSet<mlir::Value> brokenOrigins;
  llvm::DenseSet<mlir::OpOperand *> links;
};

/// Whether `first` cannot run after `second` within one turn of the loops that hold both.
bool cannotFollow(mlir::Operation *first, mlir::Operation *second);

} // namespace kiln::exec
