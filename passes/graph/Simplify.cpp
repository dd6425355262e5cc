#include "lib/Support/CommandLine.h"
#include "passes/graph/Passes.h"
#include "passes/graph/Rewrites.h"
#include "passes/graph/UserRewrites.h"

#include "mlir/Dialect/PDL/IR/PDL.h"
#include "mlir/Dialect/PDLInterp/IR/PDLInterp.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_SIMPLIFYPASS
#include "passes/graph/Passes.h.inc"

namespace {

std::vector<Rewrite> joined(ArrayRef<std::vector<Rewrite> (*)()> families) {
  std::vector<Rewrite> rewrites;
  for (auto *family : families)
    llvm::append_range(rewrites, family());
  return rewrites;
}

std::map<std::string, std::string> &targetRewrites() {
  static std::map<std::string, std::string> summaries;
  return summaries;
}

void applyRewrites(Operation *root, ArrayRef<Rewrite> rewrites, ArrayRef<std::string> disabled = {},
                   bool trace = false) {
  MLIRContext *context = root->getContext();
  RewritePatternSet patterns(context);
  addPatterns(patterns, rewrites, trace);
  FrozenRewritePatternSet frozen(std::move(patterns), disabled);
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  // A folder has no name by which to disable or trace it.
  config.enableFolding(false);

  // Every rewrite is optional, so stopping short of a fixed point is no failure.
  (void)applyPatternsGreedily(root, frozen, config);
  IRRewriter rewriter(context);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, root);
}

struct SimplifyPass : impl::SimplifyPassBase<SimplifyPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<KilnDialect>();
    if (!files.empty())
      registry.insert<pdl::PDLDialect, pdl_interp::PDLInterpDialect>();
  }

  LogicalResult initialize(MLIRContext *context) override {
    usersRewrites.clear();
    for (const std::string &file : files) {
      FailureOr<std::vector<UserRewrite>> read = readRewrites(file, *context);
      if (failed(read))
        return failure();
      for (const UserRewrite &rewrite : *read)
        usersRewrites.insert(std::ranges::upper_bound(usersRewrites, rewrite.benefit,
                                                      std::greater(), &UserRewrite::benefit),
                             rewrite);
    }
    if (failed(checkNames(UnknownLoc::get(context))))
      return failure();
    llvm::erase_if(usersRewrites, [&](const UserRewrite &each) {
      return llvm::is_contained(disabled, each.name);
    });
    return success();
  }

  LogicalResult checkNames(Location location) const {
    std::vector<std::string> names;
    for (const Rewrite &rewrite : ownRewrites)
      names.push_back(rewrite.name.str());
    llvm::append_range(names, llvm::make_first_range(targetRewrites()));
    for (const UserRewrite &rewrite : usersRewrites)
      names.push_back(rewrite.name);
    for (const std::string &name : disabled)
      if (!llvm::is_contained(names, name))
        return emitError(location)
               << "no rewrite is named '" << name << "' (kiln-compile --list-rewrites prints them)"
               << didYouMean(name, names);
    return success();
  }

  void printRewrites() const {
    for (const Rewrite &rewrite : ownRewrites)
      llvm::outs() << rewrite.name << ": " << rewrite.summary << "\n";
    for (const auto &[name, summary] : targetRewrites())
      llvm::outs() << name << ": " << summary << "\n";
    for (const UserRewrite &rewrite : usersRewrites)
      llvm::outs() << rewrite.name << ": From " << rewrite.place.getFilename().getValue() << "\n";
  }

  LogicalResult simplify(ModuleOp module) const {
    if (failed(requireGraph(module, getArgument())))
      return failure();
    applyRewrites(module, ownRewrites, disabled, trace);
    if (usersRewrites.empty())
      return success();
    if (failed(applyUserRewrites(module, usersRewrites, trace)) || failed(verify(module)) ||
        failed(requireGraph(module, getArgument())))
      return failure();
    applyRewrites(module, ownRewrites, disabled, trace);
    return success();
  }

  void runOnOperation() override {
    if (list)
      printRewrites();
    else if (failed(simplify(getOperation())))
      signalPassFailure();
  }

  std::vector<Rewrite> ownRewrites =
      joined({viewRewrites, elementwiseRewrites, quantizationRewrites, contractionRewrites,
              attentionRewrites, updateRewrites});
  std::vector<UserRewrite> usersRewrites;
};

} // namespace

void declareTargetRewrite(StringRef name, StringRef summary) {
  targetRewrites()[name.str()] = summary;
}

void formIntegerOps(Operation *root) {
  applyRewrites(root, joined({viewRewrites, elementwiseRewrites, quantizationRewrites}));
}

void tidyViews(Operation *root) { applyRewrites(root, viewRewrites()); }

} // namespace kiln
