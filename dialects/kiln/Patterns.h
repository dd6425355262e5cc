// How each of Kiln's own rewrites becomes a pattern.
#pragma once

#include "dialects/kiln/Rewrite.h"
#include "kiln/rewrites.h"

namespace kiln {

/// Replaces the one result of a `Root`, which is an op or an interface.
template <typename Root>
    class ValuePattern : public std::conditional_t < requires {
  Root::getOperationName();
}, mlir::OpRewritePattern<Root>, mlir::OpInterfaceRewritePattern < Root >> {
public:
  /// Gives the replacement. Where it does not match, it builds nothing and gives null.
  using Replace = mlir::Value (*)(Root, Graph &);

  ValuePattern(mlir::MLIRContext * context, llvm::StringRef name, Replace replace)
      : ValuePattern::Base(context), replace(replace) {
    this->setDebugName(name);
  }

  mlir::LogicalResult matchAndRewrite(Root op, mlir::PatternRewriter & rewriter) const override {
    Graph graph(rewriter, op->getLoc());
    mlir::Value replacement = op->getNumResults() == 1 ? replace(op, graph) : nullptr;
    if (replacement)
      rewriter.replaceOp(op, replacement);
    return mlir::success(replacement != nullptr);
  }

private:
  Replace replace;
};

/// Adds a pattern for each of `functions`. Its label is the `summary`, which `--list-rewrites`
/// prints.
template <typename... Roots>
void addRewrite(mlir::RewritePatternSet &patterns, llvm::StringRef name, llvm::StringRef summary,
                mlir::Value (*...functions)(Roots, Graph &)) {
  (patterns.addWithLabel<ValuePattern<Roots>>({summary}, patterns.getContext(), name, functions),
   ...);
}

} // namespace kiln
