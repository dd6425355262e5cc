#include "passes/graph/Driver.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace kiln {
namespace {

struct Tracer : RewriterBase::Listener {
  void notifyPatternBegin(const Pattern &, Operation *op) override { location = op->getLoc(); }

  void notifyPatternEnd(const Pattern &pattern, LogicalResult status) override {
    if (succeeded(status))
      emitRemark(location) << "applied " << pattern.getDebugName();
  }

  LocationAttr location;
};

bool drive(Operation *root, const FrozenRewritePatternSet &patterns, bool trace,
           GreedyRewriteStrictness strictness) {
  Tracer tracer;
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal()
      .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled)
      .setStrictness(strictness)
      .setListener(trace ? &tracer : nullptr);
  // A folder has no name by which to disable or trace it.
  config.enableFolding(false);
  bool changed = false;
  // Every rewrite is optional, so stopping short of a fixed point is no failure.
  (void)applyPatternsGreedily(root, patterns, config, &changed);
  return changed;
}

} // namespace

void applyRewrites(Operation *root, const FrozenRewritePatternSet &patterns, bool trace) {
  drive(root, patterns, trace, GreedyRewriteStrictness::AnyOp);
  IRRewriter rewriter(root->getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, root);
}

bool sweepRewrites(Operation *root, const FrozenRewritePatternSet &patterns, bool trace) {
  return drive(root, patterns, trace, GreedyRewriteStrictness::ExistingOps);
}

} // namespace kiln
