// Reads a user's rewrites from a PDLL file.
#pragma once

#include "mlir/Rewrite/FrozenRewritePatternSet.h"

#include <string>
#include <vector>

namespace kiln {

struct UserRewrite {
  /// The pattern's name, or else `FILE:LINE`.
  std::string name;
  mlir::FileLineColLoc place;
  unsigned benefit;
  /// Holds this pattern alone, so that it is known which one applied.
  mlir::FrozenRewritePatternSet pattern;
};

/// Failures are reported as diagnostics.
mlir::FailureOr<std::vector<UserRewrite>> readRewrites(llvm::StringRef path,
                                                       mlir::MLIRContext &context);

} // namespace kiln
