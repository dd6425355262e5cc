// A user's rewrite, in whichever language it was written.
#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <memory>
#include <string>
#include <vector>

namespace kiln {

/// Why a pattern did not match, in the attempt that came closest.
struct NearMiss {
  void note(int howClose, const llvm::Twine &why) {
    if (howClose <= closeness)
      return;
    closeness = howClose;
    reason = why.str();
  }

  int closeness = 0;
  std::string reason;
};

/// New ops, not yet in the graph, and the values that they are to stand in for.
struct Proposal {
  mlir::Block ops;
  llvm::SmallVector<mlir::Value> replaced;
  llvm::SmallVector<mlir::Value> replacements;
};

/// An op at which a rewrite is tried.
struct Site {
  mlir::Operation *root;
  /// Whether this rewrite built `root`, or something that `root` has replaced.
  bool isOwnWork;
  NearMiss &miss;
  /// Checks a proposal, and puts it into the graph. Gives false if there is no place for it.
  llvm::function_ref<mlir::FailureOr<bool>(Proposal &)> commit;
};

class UserRewrite {
public:
  virtual ~UserRewrite() = default;

  /// Whether a proposal was committed. A failure is a fault of the rewrite, and has been reported.
  virtual mlir::FailureOr<bool> apply(const Site &site) = 0;

  std::string name;
  /// Where it was written.
  mlir::FileLineColLoc place;
  unsigned benefit = 0;
  /// The op at which it matches, if there is only one.
  std::optional<mlir::OperationName> rootName;
  /// Whether it goes over the whole graph by itself, and does not compete for each op.
  bool goesAlone = false;
};

using UserRewrites = std::vector<std::shared_ptr<UserRewrite>>;

/// Reads a PDLL file, or a rewrite that Python saved. Failures are reported as diagnostics.
mlir::FailureOr<UserRewrites> readRewrites(llvm::StringRef path, mlir::MLIRContext &context);

/// Applies `rewrites` until none matches. Warns of one that never did.
mlir::LogicalResult applyUserRewrites(mlir::ModuleOp module, const UserRewrites &rewrites,
                                      bool trace);

} // namespace kiln
