#pragma once

#include "passes/graph/user/UserRewrite.h"

#include "mlir/IR/PatternMatch.h"

namespace kiln {

/// Puts a proposal into the graph, after all that it needs. With several results, that may be after
/// some users of the first, which then move too.
class Splice {
public:
  explicit Splice(Proposal &proposal);

  /// Why it cannot be done. Empty if it can.
  llvm::StringRef obstacle() const { return reason; }
  void apply(mlir::RewriterBase &rewriter);

private:
  llvm::StringRef plan();

  Proposal &proposal;
  /// The op that the new ones follow.
  mlir::Operation *last = nullptr;
  llvm::SmallVector<mlir::Operation *> delayed;
  llvm::StringRef reason;
};

} // namespace kiln
