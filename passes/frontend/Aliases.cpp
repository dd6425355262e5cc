#include "passes/frontend/Aliases.h"

#include "passes/frontend/Calls.h"
#include "passes/frontend/Stages.h"

using namespace mlir;

namespace kiln::ts {
namespace {

/// The core ops that lead from `base` to `view`, if there is such a chain.
std::optional<SmallVector<Operation *>> chainOf(Value view, Value base) {
  SmallVector<Operation *> chain;
  for (; view != base; view = chain.front()->getOperand(0)) {
    Operation *op = view.getDefiningOp();
    if (!op || op->getNumOperands() == 0)
      return std::nullopt;
    chain.insert(chain.begin(), op);
  }
  return chain;
}

/// Whether a result is a view of the first argument, if that can be told.
std::optional<bool> isView(Aliasing aliasing, const Strided &self, const Shape &shape) {
  switch (aliasing) {
  case Aliasing::None:
    return false;
  case Aliasing::View:
    return true;
  case Aliasing::IfViewable:
    return self.canBeViewedAs(shape);
  case Aliasing::IfContiguous:
    return self.staysAsItIs();
  case Aliasing::OfStorage:
  case Aliasing::Unknown:
    break;
  }
  return std::nullopt;
}

/// The elementwise operators whose results PyTorch does not lay out as their operands are.
bool ignoresLayout(OperatorOp op) {
  StringRef name = op.getCallee();
  name.consume_front("aten::");
  // A number as the base may have been promoted to a tensor.
  if (name.starts_with("pow.") || name.starts_with("float_power.")) {
    auto base = dyn_cast<TensorType>(op.getOperand(0).getType());
    return !base || base.getShape().empty();
  }
  return name.contains("fill") || name.starts_with("log_sigmoid") || name == "rrelu" ||
         name.ends_with("loss_backward");
}

/// These copy the whole storage behind their first argument, and keep its place in that.
bool copiesStorage(OperatorOp op) {
  return llvm::is_contained(
      {"aten::slice_scatter", "aten::select_scatter", "aten::diagonal_scatter"}, op.getCallee());
}

bool gathersRows(OperatorOp op) {
  return op.getCallee() == "kiln::rows" || op.getCallee() == "kiln::join_rows";
}

/// Whether PyTorch lays a call's result out as its operands are. `expansion` has its core ops.
bool keepsLayout(OperatorOp op, Block &expansion) {
  const Operator &definition = *calleeOf(op).functional;
  bool isPlainCopy =
      definition.name() == "aten::clone" && datumOf(op.getOperand(1)).is(Datum::Kind::None);
  bool promotes = definition.isOperand(0) || definition.isOperand(1);
  auto repeatsNumber = [](Operation &core) {
    return isa<ReshapeOp, BroadcastOp>(core) && product(shapeOf(core.getOperand(0))) == 1;
  };
  return (isPlainCopy || (promotes && !ignoresLayout(op))) &&
         llvm::all_of(expansion, [&](Operation &core) {
           return core.getNumOperands() == 0 ? !isa<IotaOp>(core)
                                             : isa<MapOp, CastOp>(core) || repeatsNumber(core);
         });
}

/// Those of all the operands but the 0-dim ones, if they agree, and leave no gaps.
std::optional<Shape> sharedStrides(const Shape &shape, ArrayRef<Strided> all) {
  auto operands = llvm::filter_to_vector<2>(all, [](const Strided &x) { return !x.shape.empty(); });
  auto agrees = [&](const Strided &operand) {
    return operand.shape == shape && operand.strides == operands.front().strides;
  };
  bool isDense = !operands.empty() && operands.front().denseOrder();
  return isDense && llvm::all_of(operands, agrees) ? operands.front().strides : std::nullopt;
}

bool isInside(Operation *op, Value value) {
  Operation *parent = value.getParentBlock()->getParentOp();
  return parent && op->isAncestor(parent);
}

/// Whether a view that is taken inside `branch` needs nothing from there but its parent.
bool canBeRetaken(Value view, BranchOp branch) {
  Operation *op = view.getDefiningOp();
  auto definesSymbols = [](Operation &other) {
    auto names = other.getAttrOfType<ArrayAttr>("defines");
    return other.hasAttr("binds") || (names && !names.empty());
  };
  return !isWrite(op) && std::none_of(op->getBlock()->begin(), op->getIterator(), definesSymbols) &&
         llvm::none_of(tensorsIn(op->getOperands().drop_front()),
                       [&](Value other) { return isInside(branch, other); });
}

/// The condition under which a loop's body never runs.
Size neverRuns(WhileOp op) {
  return negate(op.getCondition().substitute([&](StringRef name) -> std::optional<Size> {
    for (auto [defined, initial] :
         llvm::zip_equal(op.getDefines().getAsValueRange<StringAttr>(), op.getInitial()))
      if (defined == name)
        return initial;
    return std::nullopt;
  }));
}

} // namespace

bool dependsOnAliasing(func::FuncOp method) {
  bool depends = false;
  method.walk([&](OperatorOp op) {
    depends |= isWrite(op) || calleeOf(op).functional->aliasing() == Aliasing::OfStorage;
  });
  return depends;
}

LogicalResult Aliases::analyzeUpTo(Value value, Block &entry, ModuleOp parent) {
  module = parent;
  DenseSet<Operation *> entered;
  // Each op comes up twice: to list what it uses, and then to be visited.
  SmallVector<std::pair<Operation *, bool>> pending;
  auto need = [&](Value used) {
    if (used.getDefiningOp())
      pending.emplace_back(used.getDefiningOp(), false);
    else if (isa<TensorType>(used.getType()))
      addRoot(used, /*isContiguous=*/used.getParentBlock() == &entry);
  };
  for (need(value); !pending.empty();) {
    auto [op, isReady] = pending.pop_back_val();
    if (isReady && failed(visit(*op)))
      return failure();
    if (isReady || seen.contains(op) || !entered.insert(op).second)
      continue;
    if (op->getBlock() == &entry)
      seen.insert(op);
    pending.emplace_back(op, true);
    op->walk([&, outer = op](Operation *user) {
      for (Value used : user->getOperands())
        if (!isInside(outer, used))
          need(used);
    });
  }
  return success();
}

LogicalResult Aliases::analyze(func::FuncOp method) {
  module = method->getParentOfType<ModuleOp>();
  for (Value input : method.getArguments())
    addRoot(input, /*isContiguous=*/true);
  if (failed(visit(method.front())))
    return failure();
  for (const auto &[value, node] : nodes)
    for (const Origin &origin : node.origins)
      holders[origin].push_back(value);
  return success();
}

const Aliases::Node &Aliases::nodeOf(Value value) const {
  // A run-time float or a boxed scalar shares nothing.
  static const Node unshared;
  auto found = nodes.find(value);
  return found == nodes.end() ? unshared : found->second;
}

Aliases::Node &Aliases::addRoot(Value value, bool isContiguous) {
  Shape shape = typeOf(value).getShape();
  Node &node = nodes[value] = Node{isContiguous ? Strided::contiguous(shape) : Strided{shape}};
  node.origins.insert({value, nullptr});
  return node;
}

SmallVector<Value> Aliases::rootsOf(Value value) const {
  SetVector<Value> roots;
  for (SmallVector<Value> pending = {value}; !pending.empty();) {
    Value root = pending.pop_back_val();
    while (Value parent = parentOf(root))
      root = parent;
    if (roots.insert(root))
      for (const Link &link : linksOf(root))
        pending.push_back(link.source);
  }
  return roots.takeVector();
}

SmallVector<Value> Aliases::writtenIn(Operation *op) const {
  SetVector<Value> written;
  op->walk([&](Operation *nested) {
    if (isWrite(nested))
      written.insert_range(rootsOf(nested->getOperand(0)));
  });
  return written.takeVector();
}

Aliases::Origins Aliases::originsOf(Value value) const {
  Origins origins;
  for (Value root : rootsOf(value))
    origins.insert_range(nodeOf(root).origins);
  return origins;
}

bool Aliases::spansItsStorage(Value value) const {
  const Strided &layout = nodeOf(value).layout;
  return layout.isContiguous() && llvm::all_of(originsOf(value), [&](const Origin &origin) {
           return product(typeOf(origin.first).getShape()) == product(layout.shape);
         });
}

SmallVector<Value> Aliases::overlapping(Value root) const {
  SmallVector<Value> others;
  for (const Origin &origin : nodeOf(root).origins)
    others.append(holders.lookup(origin));
  if (llvm::none_of(nodeOf(root).origins,
                    [&](const Origin &origin) { return repeating.contains(origin.first); }))
    llvm::erase(others, root);
  return others;
}

bool Aliases::mayShare(Value a, Value b) const {
  Origins ofA = originsOf(a);
  return llvm::any_of(originsOf(b), [&](const Origin &origin) { return ofA.contains(origin); });
}

LogicalResult Aliases::visit(Block &block) {
  return success(llvm::all_of(block, [&](Operation &op) { return succeeded(visit(op)); }));
}

LogicalResult Aliases::visit(Operation &op) {
  if (isLiteral(&op))
    return success();
  if (auto call = dyn_cast<OperatorOp>(op))
    return reportingRefusals(call, [&] { visitCall(call); });
  if (auto loop = dyn_cast<WhileOp>(op))
    return visitLoop(loop);
  if (auto branch = dyn_cast<BranchOp>(op)) {
    for (Region &region : op.getRegions())
      if (failed(visit(region.front())))
        return failure();
    visitBranch(branch);
  } else if (auto read = dyn_cast<ReadOp>(op)) {
    addRoot(read, !symbols.lookupSymbolIn(module, read.getSymbolAttr())->hasAttr(kStrided));
  } else if (op.getNumResults() == 1 && isa<TensorType>(op.getResult(0).getType())) {
    addRoot(op.getResult(0), isa<UninitializedOp>(op));
  }
  return success();
}

void Aliases::visitCall(OperatorOp op) {
  Scratch scratch(op.getContext());
  Replay replay(op, scratch);
  SmallVector<Value> made = replay.run(op);
  if (made.size() != op.getNumResults())
    rejectAlteredCall();
  SmallVector<Value> arguments = tensorsIn(op.getArguments());
  Value self = op.getNumOperands() > 0 ? op.getOperand(0) : nullptr;
  bool isDense = replay.dense && (!copiesStorage(op) || spansItsStorage(self)) &&
                 llvm::all_of(arguments, [&](Value x) { return nodeOf(x).layout.isRowMajor(); });
  if (isWrite(op) && (!nodes.contains(self) || replay.aliasing == Aliasing::View))
    rejectAlteredCall();
  if (replay.aliasing == Aliasing::OfStorage && !spansItsStorage(self))
    unsupported(op.getCallee() + " of a tensor that may not be contiguous from the start of its "
                                 "storage; clone it first");

  for (auto [result, core] : llvm::zip_equal(op.getResults(), made)) {
    if (!isa<TensorType>(result.getType()))
      continue;
    if (isWrite(op)) {
      nodes[result] = Node{nodeOf(self).layout, self};
      continue;
    }
    Strided layout = nodeOf(self).layout;
    std::optional<bool> views = isView(replay.aliasing, layout, shapeOf(core));
    // A view that depends on a tensor's values cannot be taken again later.
    auto chain = views == true && nodes.contains(self) && !op.getBinds()
                     ? chainOf(core, scratch.standIn(self))
                     : std::nullopt;
    if (chain) {
      for (Operation *step : *chain)
        layout = layout.through(step);
      bool isWritable = llvm::all_of(*chain, llvm::IsaPred<ReshapeOp, PermuteOp, SliceOp>);
      nodes[result] = Node{layout, self, isWritable};
      continue;
    }
    Origins shared;
    if (views != false)
      for (Value argument : arguments)
        for (const Origin &origin : originsOf(argument))
          if (!shared.insert(origin) && gathersRows(op))
            repeating.insert(result);
    bool isContiguous = replay.aliasing == Aliasing::None
                            ? isDense
                            : views == false || replay.aliasing == Aliasing::IfContiguous;
    Node &node = addRoot(result, isContiguous);
    node.origins.insert_range(shared);
    if (!isContiguous && replay.aliasing == Aliasing::None && replay.dense &&
        keepsLayout(op, scratch.block))
      node.layout.strides = sharedStrides(
          shapeOf(core),
          llvm::map_to_vector<2>(arguments, [&](Value x) { return nodeOf(x).layout; }));
  }
}

void Aliases::visitBranch(BranchOp op) {
  for (OpResult result : op.getResults()) {
    bool isContiguous = true;
    SmallVector<Link, 0> links;
    Origins origins;
    for (Region &region : op->getRegions()) {
      Value yielded = region.front().getTerminator()->getOperand(result.getResultNumber());
      isContiguous &= nodeOf(yielded).layout.isContiguous();
      bool isThen = region.getRegionNumber() == 0;
      Link link{yielded, isThen ? op.getCondition() : negate(op.getCondition())};
      while (isInside(op, link.source) && parentOf(link.source) && canBeRetaken(link.source, op)) {
        link.views.insert(link.views.begin(), link.source);
        link.source = parentOf(link.source);
      }
      if (isInside(op, link.source))
        origins.insert_range(originsOf(yielded));
      else
        links.push_back(link);
    }
    Node &node = addRoot(result, isContiguous);
    node.links = links;
    node.origins.insert_range(origins);
  }
}

LogicalResult Aliases::visitLoop(WhileOp op) {
  Block &body = op.getBody().front();
  SmallVector<Origins> carried(op.getNumResults());
  auto contiguous = llvm::map_to_vector(
      op.getInputs(), [&](Value input) { return nodeOf(input).layout.isContiguous(); });
  for (bool changed = true; changed;) {
    for (auto [i, argument, input] : llvm::enumerate(body.getArguments(), op.getInputs())) {
      Origins origins = originsOf(input);
      origins.insert_range(carried[i]);
      addRoot(argument, contiguous[i]).origins = origins;
    }
    if (failed(visit(body)))
      return failure();
    changed = false;
    for (auto [i, yielded] : llvm::enumerate(body.getTerminator()->getOperands())) {
      for (auto [value, loop] : originsOf(yielded))
        changed |= carried[i].insert({value, isInside(op, value) ? op.getOperation() : loop});
      if (contiguous[i] && !nodeOf(yielded).layout.isContiguous()) {
        contiguous[i] = false;
        changed = true;
      }
    }
  }
  Size skipped = neverRuns(op);
  SmallVector<Value> written = writtenIn(op);
  for (auto [i, result, input] : llvm::enumerate(op.getResults(), op.getInputs())) {
    Node &node = addRoot(result, contiguous[i]);
    node.origins.insert_range(carried[i]);
    if (skipped == 0)
      continue;
    // The first iteration's write to an input leaves that unknown, and a link would read it.
    if (llvm::any_of(written, [&](Value root) { return mayShare(root, input); }))
      node.origins.insert_range(originsOf(input));
    else
      node.links.push_back({input, skipped});
  }
  return success();
}

} // namespace kiln::ts
