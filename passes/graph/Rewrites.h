#pragma once

#include "dialects/kiln/Graph.h"

#include <functional>
#include <vector>

namespace kiln {

/// A named way to replace one value. `apply` gives the replacement; where the rewrite does not
/// match, it builds nothing and gives null.
struct Rewrite {
  llvm::StringRef name;
  llvm::StringRef summary;
  std::function<mlir::Value(mlir::Operation *, Graph &)> apply;

  template <typename Op>
  Rewrite(llvm::StringRef name, llvm::StringRef summary, mlir::Value (*function)(Op, Graph &))
      : name(name), summary(summary), apply([function](mlir::Operation *op, Graph &graph) {
          if constexpr (std::is_pointer_v<Op>)
            return function(op, graph);
          else
            return mlir::isa<Op>(op) ? function(mlir::cast<Op>(op), graph) : mlir::Value();
        }) {}
};

std::vector<Rewrite> viewRewrites();
std::vector<Rewrite> elementwiseRewrites();
std::vector<Rewrite> contractionRewrites();

/// Applies the rewrites of views, and removes repeated and unused ops.
void tidyViews(mlir::Operation *root);

} // namespace kiln
