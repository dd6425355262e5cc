#include "passes/graph/user/UserRewrite.h"

#include "passes/graph/Driver.h"
#include "passes/graph/Editing.h"
#include "passes/graph/user/PdllFile.h"
#include "passes/graph/user/SavedRewrite.h"
#include "passes/graph/user/Splice.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;

namespace kiln {
namespace {

/// Rewrites that go on for longer than this are taken to feed each other.
constexpr int64_t kMostRewritesPerOp = 32;

bool isTensorOp(Operation *op) {
  return op->getNumResults() > 0 && op->getNumRegions() == 0 && isPure(op);
}

LogicalResult check(Proposal &proposal, Operation *root) {
  for (Operation &op : proposal.ops)
    if (failed(verify(&op)))
      return failure();
  for (auto [old, value] : llvm::zip_equal(proposal.replaced, proposal.replacements))
    if (old.getType() != value.getType())
      return root->emitError() << "it replaces a " << old.getType() << " with a "
                               << value.getType();
  return success();
}

/// What the rewrites of one graph have done so far.
class Session {
public:
  Session(ModuleOp module, const UserRewrites &rewrites)
      : module(module), rewrites(rewrites), counts(rewrites.size()) {
    module.walk([&](Operation *op) { budget += isTensorOp(op) ? kMostRewritesPerOp : 0; });
  }

  /// Whether the rewrite was applied.
  bool attempt(size_t index, Operation *root, PatternRewriter &rewriter) {
    if (hasFailed || !isTensorOp(root))
      return false;
    Location location = root->getLoc();
    NearMiss miss;
    std::string problem;
    FailureOr<bool> applied = [&] {
      ScopedDiagnosticHandler capture(module.getContext(),
                                      [&](Diagnostic &error) { problem = error.str(); });
      return rewrites[index]->apply({root, makersOf(root)[index], miss, [&](Proposal &proposal) {
                                       return commit(index, proposal, root, rewriter, miss);
                                     }});
    }();
    if (failed(applied)) {
      InFlightDiagnostic error = fail(index) << "is not valid: " << problem;
      error.attachNote(location) << "it matched this " << root->getName().getStringRef();
      return false;
    }
    if (!*applied && !miss.reason.empty())
      misses[root][index] = miss.reason;
    counts[index] += *applied;
    if (*applied && --budget < 0)
      fail(index) << "keeps matching what rewrites have built, and never stops";
    return *applied;
  }

  /// Only for what is left of the graph: a miss within a later match would mislead.
  void reportNearMisses() {
    module.walk([&](Operation *op) {
      for (const auto &[index, reason] : misses.lookup(op))
        emitRemark(op->getLoc()) << "'" << rewrites[index]->name << "' nearly matched this "
                                 << op->getName().getStringRef() << ", but " << reason;
    });
  }

  void reportUnused() const {
    for (auto [rewrite, count] : llvm::zip_equal(rewrites, counts))
      if (count == 0)
        emitWarning(rewrite->place)
            << "the rewrite '" << rewrite->name << "' matched nothing; --emit=kiln shows the "
            << "graph, and --trace-rewrites what nearly matched";
  }

  bool hasFailed = false;

private:
  InFlightDiagnostic fail(size_t index) {
    hasFailed = true;
    return emitError(rewrites[index]->place) << "the rewrite '" << rewrites[index]->name << "' ";
  }

  /// The rewrites that led to `op`.
  llvm::SmallBitVector makersOf(Operation *op) const {
    return makers.lookup_or(op, llvm::SmallBitVector(rewrites.size()));
  }

  FailureOr<bool> commit(size_t index, Proposal &proposal, Operation *root,
                         PatternRewriter &rewriter, NearMiss &miss) {
    if (failed(check(proposal, root)))
      return failure();
    Splice splice(proposal);
    if (StringRef obstacle = splice.obstacle(); !obstacle.empty()) {
      if (proposal.replaced.size() == root->getNumResults() &&
          llvm::equal(proposal.replaced, root->getResults()))
        return root->emitError("it uses the value that it replaces, or one that comes of that");
      miss.note(INT_MAX, obstacle);
      return false;
    }
    llvm::SmallBitVector lineage = makersOf(root).set(index);
    // A new op may have the address of one that has gone.
    for (Operation &op : proposal.ops) {
      op.setLoc(root->getLoc());
      makers[&op] = lineage;
      misses.erase(&op);
    }
    splice.apply(rewriter);
    return true;
  }

  ModuleOp module;
  const UserRewrites &rewrites;
  std::vector<int64_t> counts;
  int64_t budget = 0;
  DenseMap<Operation *, llvm::SmallBitVector> makers;
  DenseMap<Operation *, std::map<size_t, std::string>> misses;
};

class UserPattern : public RewritePattern {
public:
  /// `root` is the name of an op, or MLIR's tag for any op.
  template <typename Root>
  UserPattern(Root root, PatternBenefit benefit, MLIRContext *context, Session &session,
              size_t index, StringRef name)
      : RewritePattern(root, benefit, context), session(session), index(index) {
    setDebugName(name);
  }

  static void add(RewritePatternSet &patterns, Session &session, const UserRewrites &rewrites,
                  size_t index) {
    // Of equal benefits the earlier wins, where MLIR would favour a pattern that names its root.
    unsigned outranked = llvm::count_if(llvm::seq(rewrites.size()), [&](size_t other) {
      return std::pair(rewrites[other]->benefit, index) <
             std::pair(rewrites[index]->benefit, other);
    });
    auto addAt = [&](auto root) {
      patterns.add<UserPattern>(root, outranked, patterns.getContext(), session, index,
                                rewrites[index]->name);
    };
    if (std::optional<OperationName> root = rewrites[index]->rootName)
      addAt(root->getStringRef());
    else
      addAt(MatchAnyOpTypeTag());
  }

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    return success(session.attempt(index, op, rewriter));
  }

private:
  Session &session;
  size_t index;
};

/// The sets of patterns that go over the graph in turn.
std::vector<FrozenRewritePatternSet> formRounds(Session &session, const UserRewrites &rewrites,
                                                MLIRContext *context) {
  std::vector<RewritePatternSet> rounds;
  std::optional<size_t> shared;
  for (auto [index, rewrite] : llvm::enumerate(rewrites)) {
    size_t round = rewrite->goesAlone ? rounds.size() : shared.value_or(rounds.size());
    if (!rewrite->goesAlone)
      shared = round;
    if (round == rounds.size())
      rounds.emplace_back(context);
    UserPattern::add(rounds[round], session, rewrites, index);
  }
  return {std::move_iterator(rounds.begin()), std::move_iterator(rounds.end())};
}

} // namespace

FailureOr<UserRewrites> readRewrites(StringRef path, MLIRContext &context) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return emitError(UnknownLoc::get(&context))
           << "cannot read '" << path << "': " << file.getError().message();
  return isSavedIR((*file)->getBuffer()) ? readSavedRewrite(std::move(*file), context)
                                         : readPdll(**file, context);
}

LogicalResult applyUserRewrites(ModuleOp module, const UserRewrites &rewrites, bool trace) {
  Session session(module, rewrites);
  std::vector<FrozenRewritePatternSet> rounds = formRounds(session, rewrites, module.getContext());
  for (bool changed = true; std::exchange(changed, false);)
    for (const FrozenRewritePatternSet &round : rounds) {
      // They would count as uses.
      eraseUnusedOps(module);
      changed |= sweepRewrites(module, round, trace);
      if (session.hasFailed)
        return failure();
    }
  if (trace)
    session.reportNearMisses();
  session.reportUnused();
  return success();
}

} // namespace kiln
