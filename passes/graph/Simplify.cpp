#include "passes/graph/Passes.h"
#include "passes/graph/Rewrites.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_SIMPLIFYPASS
#include "passes/graph/Passes.h.inc"

namespace {

std::vector<Rewrite> allRewrites() {
  std::vector<Rewrite> rewrites = viewRewrites();
  llvm::append_range(rewrites, elementwiseRewrites());
  llvm::append_range(rewrites, contractionRewrites());
  return rewrites;
}

class RewriteAsPattern : public RewritePattern {
public:
  RewriteAsPattern(MLIRContext *context, Rewrite rewrite, bool trace)
      : RewritePattern(MatchAnyOpTypeTag(), 1, context), rewrite(std::move(rewrite)), trace(trace) {
    setDebugName(this->rewrite.name);
  }

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    if (op->getNumResults() != 1 || op->getNumRegions() != 0 || !isPure(op))
      return failure();
    Graph graph(rewriter, op->getLoc());
    Value replacement = rewrite.apply(op, graph);
    if (!replacement)
      return failure();
    if (trace)
      emitRemark(op->getLoc()) << "applied " << rewrite.name;
    rewriter.replaceOp(op, replacement);
    return success();
  }

private:
  Rewrite rewrite;
  bool trace;
};

void applyRewrites(Operation *root, ArrayRef<Rewrite> rewrites, ArrayRef<std::string> disabled = {},
                   bool trace = false) {
  MLIRContext *context = root->getContext();
  RewritePatternSet patterns(context);
  for (const Rewrite &rewrite : rewrites)
    patterns.add<RewriteAsPattern>(context, rewrite, trace);
  FrozenRewritePatternSet frozen(std::move(patterns), disabled);
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);

  // Every rewrite is optional, so stopping short of a fixed point is no failure.
  (void)applyPatternsGreedily(root, frozen, config);
  IRRewriter rewriter(context);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, root);
}

struct SimplifyPass : impl::SimplifyPassBase<SimplifyPass> {
  using Base::Base;

  void runOnOperation() override {
    std::vector<Rewrite> rewrites = allRewrites();
    if (list) {
      for (const Rewrite &rewrite : rewrites)
        llvm::errs() << rewrite.name << ": " << rewrite.summary << "\n";
      return;
    }
    for (const std::string &name : disabled)
      if (llvm::none_of(rewrites, [&](const Rewrite &rewrite) { return rewrite.name == name; })) {
        getOperation().emitError()
            << "no rewrite is named '" << name << "': --kiln-simplify=list prints them";
        return signalPassFailure();
      }
    if (failed(requireGraph(getOperation(), getArgument())))
      return signalPassFailure();
    applyRewrites(getOperation(), rewrites, disabled, trace);
  }
};

} // namespace

void tidyViews(Operation *root) { applyRewrites(root, viewRewrites()); }

} // namespace kiln
