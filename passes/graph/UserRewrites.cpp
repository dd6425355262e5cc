#include "passes/graph/UserRewrites.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Rewrite/PatternApplicator.h"

#include <deque>

using namespace mlir;

namespace kiln {
namespace {

/// Rewrites that go on for longer than this are taken to feed each other.
constexpr int64_t kMostRewritesPerOp = 32;

/// Builds ops, but only notes what a pattern asks to replace.
struct Proposal : PatternRewriter {
  using PatternRewriter::PatternRewriter;

  void replaceOp(Operation *op, ValueRange values) override {
    replaced.push_back(op);
    llvm::append_range(replacements, values);
  }
  void replaceOp(Operation *op, Operation *other) override { replaceOp(op, other->getResults()); }
  /// PDL's interpreter erases an op that is replaced by nothing.
  void eraseOp(Operation *op) override { replaced.push_back(op); }
  bool canRecoverFromRewriteFailure() const override { return true; }

  SmallVector<Operation *> replaced;
  SmallVector<Value> replacements;
};

bool isTensorOp(Operation *op) {
  return op->getNumResults() == 1 && op->getNumRegions() == 0 && isPure(op);
}

/// `built` are the new ops, which lie just before `root`.
LogicalResult check(const Proposal &proposal, Operation *root, ArrayRef<Operation *> built) {
  if (proposal.replacements.size() != 1 || !llvm::equal(proposal.replaced, ArrayRef(root)))
    return root->emitError("it must replace the op that it is rooted at, with one value");
  Value replacement = proposal.replacements.front();
  SmallVector<Value> used = {replacement};
  for (Operation *op : built)
    llvm::append_range(used, op->getOperands());
  DominanceInfo dominance;
  for (Value value : used)
    if (!value || !dominance.properlyDominates(value, root))
      return root->emitError("it uses the value that it replaces, or one that comes later");
  if (llvm::any_of(built, [](Operation *op) { return failed(verify(op)); }))
    return failure();
  if (Type type = root->getResult(0).getType(); replacement.getType() != type)
    return root->emitError() << "it replaces a " << type << " with a " << replacement.getType();
  return success();
}

class Driver {
public:
  Driver(ModuleOp module, ArrayRef<UserRewrite> rewrites, bool trace)
      : module(module), rewrites(rewrites), trace(trace), counts(rewrites.size()) {
    for (const UserRewrite &rewrite : rewrites)
      applicators.emplace_back(rewrite.pattern).applyDefaultCostModel();
  }

  LogicalResult run() {
    int64_t budget = kMostRewritesPerOp * liveOps().size();
    for (bool changed = true; std::exchange(changed, false);)
      for (Operation *op : liveOps())
        for (size_t index : llvm::seq(rewrites.size())) {
          FailureOr<bool> applied = apply(index, op);
          if (failed(applied))
            return failure();
          if (!*applied)
            continue;
          if (--budget < 0)
            return report(index) << "keeps matching what rewrites have built, and never stops";
          changed = true;
          break;
        }
    for (auto [rewrite, count] : llvm::zip_equal(rewrites, counts))
      if (count == 0)
        emitWarning(rewrite.place)
            << "the rewrite '" << rewrite.name << "' matched nothing; --emit=kiln shows the graph";
    return success();
  }

private:
  /// Erases the others, so that they count as no use.
  SmallVector<Operation *> liveOps() {
    SmallVector<Operation *> ops;
    module.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      if (isTensorOp(op) && op->use_empty())
        op->erase();
      else if (isTensorOp(op))
        ops.push_back(op);
    });
    std::ranges::reverse(ops);
    return ops;
  }

  InFlightDiagnostic report(size_t index) {
    return emitError(rewrites[index].place) << "the rewrite '" << rewrites[index].name << "' ";
  }

  /// Whether the rewrite matched, and `root` is gone.
  FailureOr<bool> apply(size_t index, Operation *root) {
    Location location = root->getLoc();
    std::string problem;
    FailureOr<bool> applied = [&] {
      ScopedDiagnosticHandler capture(module.getContext(),
                                      [&](Diagnostic &error) { problem = error.str(); });
      return attempt(applicators[index], root);
    }();
    if (failed(applied)) {
      InFlightDiagnostic error = report(index) << "is not valid: " << problem;
      error.attachNote(location) << "it matched this " << root->getName().getStringRef();
      return failure();
    }
    counts[index] += *applied;
    if (*applied && trace)
      emitRemark(location) << "applied " << rewrites[index].name;
    return applied;
  }

  static FailureOr<bool> attempt(PatternApplicator &applicator, Operation *root) {
    Operation *before = root->getPrevNode();
    Proposal proposal(root->getContext());
    bool matched = false;
    LogicalResult result = applicator.matchAndRewrite(
        root, proposal, [&](const Pattern &) { return !std::exchange(matched, true); });
    if (!matched)
      return false;
    SmallVector<Operation *> built;
    for (Operation *op = root->getPrevNode(); op != before; op = op->getPrevNode())
      built.push_back(op);
    std::ranges::reverse(built);
    if (failed(result) || failed(check(proposal, root, built)))
      return failure();
    for (Operation *op : built)
      op->setLoc(root->getLoc());
    root->replaceAllUsesWith(proposal.replacements);
    root->erase();
    return true;
  }

  ModuleOp module;
  ArrayRef<UserRewrite> rewrites;
  bool trace;
  std::deque<PatternApplicator> applicators;
  std::vector<int64_t> counts;
};

} // namespace

LogicalResult applyUserRewrites(ModuleOp module, ArrayRef<UserRewrite> rewrites, bool trace) {
  return Driver(module, rewrites, trace).run();
}

} // namespace kiln
