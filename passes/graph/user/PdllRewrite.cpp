#include "passes/graph/user/PdllRewrite.h"

#include "passes/graph/user/PdllMatcher.h"

#include "llvm/Support/Path.h"

using namespace mlir;

namespace kiln::pdll {
namespace {

/// Runs the `rewrite` part of a pattern, which builds into a proposal.
class Construction {
public:
  Construction(Bindings bindings, Proposal &proposal, Operation *root)
      : bindings(std::move(bindings)), proposal(proposal), root(root), builder(root->getContext()),
        graph(builder, root->getLoc()) {
    builder.setInsertionPointToEnd(&proposal.ops);
  }

  LogicalResult run(pdl::RewriteOp rewrite) {
    for (Operation &step : rewrite.getBodyRegion().getOps())
      if (failed(TypeSwitch<Operation *, LogicalResult>(&step)
                     .Case<pdl::OperationOp, pdl::ApplyNativeRewriteOp, pdl::RangeOp,
                           pdl::ReplaceOp, pdl::ResultOp>([&](auto op) { return perform(op); })
                     .Default(success())))
        return failure();
    if (!llvm::is_contained(proposal.replaced, root->getResult(0)))
      return root->emitError("it must replace the op that it is rooted at");
    return success();
  }

private:
  Entity join(ValueRange variables) const {
    Entity all;
    for (const Entity &each : entitiesOf(variables, bindings)) {
      all.values.append(each.values);
      all.types.append(each.types);
    }
    return all;
  }

  LogicalResult perform(pdl::ResultOp result) {
    if (join(result.getVal()).values.empty())
      return result.emitError() << "it takes result " << result.getIndex()
                                << " of an op with fewer";
    return success();
  }

  LogicalResult perform(pdl::RangeOp range) {
    Entity all = join(range.getArguments());
    bindings[range] = all;
    return success();
  }

  LogicalResult perform(pdl::ApplyNativeRewriteOp call) {
    FailureOr<Entity> built =
        callBuilder(call, call.getName(), Arguments(entitiesOf(call.getArgs(), bindings)), graph);
    if (succeeded(built))
      bindings[call.getResult(0)] = *built;
    return built;
  }

  LogicalResult perform(pdl::OperationOp op) {
    OperationState state(graph.location, *op.getOpName());
    state.addOperands(join(op.getOperandValues()).values);
    for (auto [name, entity] : llvm::zip_equal(op.getAttributeValueNames().getAsRange<StringAttr>(),
                                               entitiesOf(op.getAttributeValues(), bindings)))
      state.addAttribute(name, entity.attribute);
    state.addTypes(join(op.getTypeValues()).types);
    if (state.types.empty() && failed(inferTypes(op, state)))
      return failure();
    bindings[op] = Entity::of(builder.create(state));
    return success();
  }

  /// From the operands, or else from the op that it replaces.
  LogicalResult inferTypes(pdl::OperationOp op, OperationState &state) {
    if (auto *inference = state.name.getInterface<InferTypeOpInterface>())
      return inference->inferReturnTypes(op.getContext(), state.location, state.operands,
                                         state.attributes.getDictionary(op.getContext()),
                                         state.getRawProperties(), {}, state.types);
    for (Operation *user : op->getUsers())
      if (auto replace = dyn_cast<pdl::ReplaceOp>(user); replace && state.types.empty())
        state.addTypes(ValueRange(join(replace.getOpValue()).values).getTypes());
    if (state.types.empty())
      return op.emitError() << "'" << state.name << "' needs a result type";
    return success();
  }

  LogicalResult perform(pdl::ReplaceOp replace) {
    Entity old = bindings.lookup(replace.getOpValue());
    Entity given = join(replace.getReplOperation() ? ValueRange(replace->getOperands().drop_front())
                                                   : ValueRange(replace.getReplValues()));
    if (!old.op || old.op->getBlock() == &proposal.ops || !isPure(old.op) ||
        llvm::is_contained(proposal.replaced, old.values.front()))
      return replace.emitError("it can replace only a tensor op that it matched, and only once");
    if (given.values.size() != old.values.size())
      return replace.emitError("it must replace an op with one value for each result");
    proposal.replaced.append(old.values);
    proposal.replacements.append(given.values);
    return success();
  }

  Bindings bindings;
  Proposal &proposal;
  Operation *root;
  OpBuilder builder;
  Graph graph;
};

class PdllRewrite : public UserRewrite {
public:
  explicit PdllRewrite(pdl::PatternOp original) : pattern(original.clone()), matcher(*pattern) {
    place = cast<FileLineColLoc>(original.getLoc());
    std::string unnamed =
        (llvm::sys::path::filename(place.getFilename()) + ":" + Twine(place.getLine())).str();
    name = original.getSymName().value_or(unnamed).str();
    benefit = original.getBenefit();
    auto root = original.getRewriter().getRoot().getDefiningOp<pdl::OperationOp>();
    if (auto named = root.getOpName(); named && !named->starts_with(kCompositePrefix))
      rootName = OperationName(*named, original.getContext());
    // A composite also matches other spellings of itself, which is what a rewrite may build.
    hasComposite = llvm::any_of(original.getOps<pdl::OperationOp>(), [](pdl::OperationOp op) {
      return op.getOpName().value_or("").starts_with(kCompositePrefix);
    });
  }

  FailureOr<bool> apply(const Site &site) override {
    if (site.isOwnWork && hasComposite)
      return false;
    FailureOr<bool> outcome = false;
    LogicalResult searched = matcher.match(site, [&](const Bindings &bindings) {
      Proposal proposal;
      if (failed(Construction(bindings, proposal, site.root).run(pattern->getRewriter())))
        outcome = failure();
      else
        outcome = site.commit(proposal);
      return failed(outcome) || *outcome;
    });
    if (failed(searched))
      return failure();
    return outcome;
  }

private:
  OwningOpRef<pdl::PatternOp> pattern;
  Matcher matcher;
  bool hasComposite;
};

} // namespace

std::shared_ptr<UserRewrite> makeRewrite(pdl::PatternOp pattern) {
  return std::make_shared<PdllRewrite>(pattern);
}

} // namespace kiln::pdll
