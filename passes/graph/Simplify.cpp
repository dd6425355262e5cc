#include "dialects/ts/Ops.h"
#include "kiln/rewrites.h"
#include "lib/Support/CommandLine.h"
#include "passes/graph/Driver.h"
#include "passes/graph/Passes.h"
#include "passes/graph/Rewrites.h"
#include "passes/graph/user/UserRewrite.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/PDL/IR/PDL.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_SIMPLIFYPASS
#include "passes/graph/Passes.h.inc"

namespace {

std::map<std::string, std::string> &targetRewrites() {
  static std::map<std::string, std::string> summaries;
  return summaries;
}

FrozenRewritePatternSet gather(MLIRContext *context,
                               ArrayRef<void (*)(RewritePatternSet &)> families,
                               ArrayRef<std::string> disabled = {}) {
  RewritePatternSet patterns(context);
  for (auto *populate : families)
    populate(patterns);
  return {std::move(patterns), disabled};
}

/// The name and the summary of each.
llvm::MapVector<StringRef, StringRef> ownRewrites(MLIRContext *context) {
  RewritePatternSet patterns(context);
  populateSimplifyPatterns(patterns);
  llvm::MapVector<StringRef, StringRef> summaries;
  for (const auto &pattern : patterns.getNativePatterns())
    summaries[pattern->getDebugName()] = pattern->getDebugLabels().front();
  for (const auto &[name, summary] : targetRewrites())
    summaries[name] = summary;
  return summaries;
}

struct SimplifyPass : impl::SimplifyPassBase<SimplifyPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<KilnDialect>();
    if (!files.empty())
      registry.insert<pdl::PDLDialect, ts::TsDialect, func::FuncDialect>();
  }

  LogicalResult initialize(MLIRContext *context) override {
    ownPatterns = gather(context, {populateSimplifyPatterns}, disabled);
    usersRewrites.clear();
    for (const std::string &file : files) {
      FailureOr<UserRewrites> read = readRewrites(file, *context);
      if (failed(read))
        return failure();
      llvm::append_range(usersRewrites, *read);
    }
    if (failed(checkNames(UnknownLoc::get(context))))
      return failure();
    llvm::erase_if(usersRewrites,
                   [&](const auto &each) { return llvm::is_contained(disabled, each->name); });
    return success();
  }

  LogicalResult checkNames(Location location) const {
    std::vector<std::string> names;
    for (auto [name, summary] : ownRewrites(location.getContext()))
      names.push_back(name.str());
    for (const auto &rewrite : usersRewrites)
      names.push_back(rewrite->name);
    for (const std::string &name : disabled)
      if (!llvm::is_contained(names, name))
        return emitError(location)
               << "no rewrite is named '" << name << "' (kiln-compile --list-rewrites prints them)"
               << didYouMean(name, names);
    return success();
  }

  void printRewrites() {
    for (auto [name, summary] : ownRewrites(&getContext()))
      llvm::outs() << name << ": " << summary << "\n";
    for (const auto &rewrite : usersRewrites)
      llvm::outs() << rewrite->name << ": From " << rewrite->place.getFilename().getValue() << "\n";
  }

  LogicalResult simplify(ModuleOp module) const {
    if (failed(requireGraph(module, getArgument())))
      return failure();
    applyRewrites(module, ownPatterns, trace);
    if (usersRewrites.empty())
      return success();
    if (failed(applyUserRewrites(module, usersRewrites, trace)) || failed(verify(module)) ||
        failed(requireGraph(module, getArgument())))
      return failure();
    applyRewrites(module, ownPatterns, trace);
    return success();
  }

  void runOnOperation() override {
    if (list)
      printRewrites();
    else if (failed(simplify(getOperation())))
      signalPassFailure();
  }

  FrozenRewritePatternSet ownPatterns;
  UserRewrites usersRewrites;
};

} // namespace

void declareTargetRewrite(StringRef name, StringRef summary) {
  targetRewrites()[name.str()] = summary;
}

void populateSimplifyPatterns(RewritePatternSet &patterns) {
  populateViewPatterns(patterns);
  populateElementwisePatterns(patterns);
  populateQuantizationPatterns(patterns);
  populateContractionPatterns(patterns);
  populateAttentionPatterns(patterns);
  populateUpdatePatterns(patterns);
}

void formIntegerOps(Operation *root) {
  applyRewrites(root, gather(root->getContext(), {populateViewPatterns, populateElementwisePatterns,
                                                  populateQuantizationPatterns}));
}

void tidyViews(Operation *root) {
  applyRewrites(root, gather(root->getContext(), {populateViewPatterns}));
}

} // namespace kiln
