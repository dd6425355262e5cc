// The last step of matching, and the only one that must be right: a proof that a pattern, on the
// operands that were proposed, computes what the graph does.
#pragma once

#include "passes/graph/user/Operand.h"
#include "passes/graph/user/UserRewrite.h"

namespace kiln {

/// How close a subgraph came to matching, as a `NearMiss` counts it.
enum Closeness : uint8_t {
  kOtherTypes = 1,
  kOtherOps,
  kOtherElements,
  kOtherNumber,
  /// No choice of operands would change this.
  kOtherSetting,
  kNoReplacement
};

/// Whether each of `inPattern`, which are values of `body`, has the elements of its counterpart in
/// `inGraph`, in row-major order, when `body`'s arguments are `operands`. They may differ by
/// rounding: in how sums and products are grouped, and in the last digits of their constants.
bool computeTheSame(mlir::Block &body, llvm::ArrayRef<Operand> operands, mlir::ValueRange inPattern,
                    mlir::ValueRange inGraph, NearMiss &miss);

/// For a `NearMiss`: the attribute `name` of `op` is `found`, and not `wanted`. Either may be null.
std::string describeDifference(mlir::Operation *op, llvm::StringRef name, mlir::Attribute found,
                               mlir::Attribute wanted);

} // namespace kiln
