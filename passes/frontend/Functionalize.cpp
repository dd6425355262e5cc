#include "dialects/kiln/Signature.h"
#include "passes/frontend/Calls.h"
#include "passes/frontend/LastingTensors.h"
#include "passes/frontend/Passes.h"
#include "passes/frontend/Stages.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace kiln::ts {

#define GEN_PASS_DEF_FUNCTIONALIZEPASS
#include "passes/frontend/Passes.h.inc"

namespace {

/// Thrown once an error has been emitted.
struct Refused {};

/// Copies a method, with each tensor replaced by the value that it holds at that point.
class Rewriter {
public:
  Rewriter(func::FuncOp method, const Aliases &aliases, LastingTensors &lasting)
      : method(method), aliases(aliases), lasting(lasting),
        builder(method.getLoc(), method.getContext()) {}

  void run() {
    auto body = std::make_unique<Block>();
    copyBlock(method.front(), *body);
    SmallVector<Value> results = readAll(method.front().getTerminator()->getOperands());
    SmallVector<DictionaryAttr> attributes;
    method.getAllResultAttrs(attributes);
    for (BlockArgument input : method.getArguments()) {
      if (!hasChanged(input))
        continue;
      results.push_back(read(input));
      attributes.push_back(builder.getDictionaryAttr(
          {{signature::kWrites, builder.getI64IntegerAttr(input.getArgNumber())}}));
    }
    storeWrittenHolders();
    func::ReturnOp::create(builder, results);
    replaceBody(method, std::move(body));
    method.setAllResultAttrs(attributes);
  }

private:
  struct Version {
    Value value;
    unsigned time = 0;
  };

  struct Memory {
    DenseMap<Value, Version> current;
    /// When each root was last written.
    DenseMap<Value, unsigned> writtenAt;
    /// The roots whose contents are not known, each with the write that may have changed it.
    DenseMap<Value, Operation *> uncertain;
  };

  bool hasChanged(Value root) const {
    return memory.writtenAt.contains(root) || memory.uncertain.contains(root);
  }

  void define(ValueRange originals, ValueRange values) {
    for (auto [original, value] : llvm::zip(originals, values)) {
      memory.current[original] = {value, clock};
      memory.uncertain.erase(original);
    }
  }

  void assign(Value root, Value value) {
    memory.current[root] = {value, ++clock};
    memory.writtenAt[root] = clock;
  }

  [[noreturn]] void refuseUncertain(Operation *write) {
    emitError(write->getLoc(), "cannot tell whether this write also changes another tensor, which "
                               "may share its memory; clone one of them")
            .attachNote(builder.getLoc())
        << "the other is read here, or outlives the call";
    throw Refused();
  }

  /// What `build` makes where `condition` holds, else `otherwise`, whose type the result has.
  Value choose(const Size &condition, function_ref<Value()> build, Value otherwise) {
    auto op = BranchOp::create(builder, otherwise.getType(), condition, builder.getArrayAttr({}));
    OpBuilder::InsertionGuard guard(builder);
    builder.createBlock(&op.getThenRegion());
    YieldOp::create(builder, ValueRange(build()));
    builder.createBlock(&op.getElseRegion());
    YieldOp::create(builder, ValueRange(otherwise));
    return op.getResult(0);
  }

  Operation *copyWith(Operation *op, ValueRange operands) {
    Operation *copy = op->cloneWithoutRegions();
    copy->setOperands(operands);
    return builder.insert(copy);
  }

  /// What `value` held when it was last read. Only its type can be relied on.
  Value latest(Value value) {
    if (Operation *op = value.getDefiningOp(); op && isLiteral(op))
      return copyWith(op, llvm::map_to_vector(op->getOperands(),
                                              [&](Value item) { return latest(item); }))
          ->getResult(0);
    return memory.current.lookup(value).value;
  }

  /// The arguments that take `view` again, from `parent`. The others give only sizes.
  SmallVector<Value> viewArguments(Value view, Value parent) {
    SmallVector<Value> arguments = {parent};
    for (Value argument : view.getDefiningOp()->getOperands().drop_front())
      arguments.push_back(latest(argument));
    return arguments;
  }

  /// Takes each of `views` from the one before, starting from `base`.
  Value retake(ArrayRef<Value> views, Value base) {
    for (Value view : views)
      base = copyWith(view.getDefiningOp(), viewArguments(view, base))
                 ->getResult(cast<OpResult>(view).getResultNumber());
    return base;
  }

  /// `base`, with the elements that the last of `views` shows replaced by `update`.
  Value writeBack(ArrayRef<Value> views, Value base, Value update) {
    if (views.empty())
      return update;
    auto view = cast<OpResult>(views.front());
    auto op = cast<OperatorOp>(view.getOwner());
    if (!aliases.isWritable(view)) {
      emitError(builder.getLoc(), "no support for a write through a view that can show an element "
                                  "more than once; clone it first")
              .attachNote(op.getLoc())
          << op.getCallee() << " makes the view";
      throw Refused();
    }
    if (views.size() > 1)
      update = writeBack(views.drop_front(), retake(view, base), update);
    auto written = WriteBackOp::create(
        builder, base.getType(), update, op.getCalleeAttr(), viewArguments(view, base),
        builder.getI64IntegerAttr(view.getResultNumber()), op.getDecisionsAttr());
    written->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    return written;
  }

  Value read(Value value) {
    Operation *op = value.getDefiningOp();
    if (op && isLiteral(op))
      return copyWith(op, readAll(op->getOperands()))->getResult(0);
    unsigned lastWrite = 0;
    for (Value root : aliases.rootsOf(value)) {
      if (Operation *write = memory.uncertain.lookup(root))
        refuseUncertain(write);
      lastWrite = std::max(lastWrite, memory.writtenAt.lookup(root));
    }
    Version version = memory.current.lookup(value);
    if (version.time >= lastWrite)
      return version.value;
    if (Value parent = aliases.parentOf(value))
      version.value = retake(value, read(parent));
    for (const Aliases::Link &link : aliases.linksOf(value)) {
      Value source = read(link.source);
      version.value =
          choose(link.condition, [&] { return retake(link.views, source); }, version.value);
    }
    define(value, version.value);
    return version.value;
  }

  SmallVector<Value> readAll(ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return read(value); });
  }

  void markOverlapping(Value root, Operation *write) {
    for (Value other : aliases.overlapping(root))
      memory.uncertain.try_emplace(other, write);
  }

  void write(Value target, Value update, Operation *call) {
    if (Value parent = aliases.parentOf(target))
      return write(parent, writeBack(target, read(parent), update), call);
    for (const Aliases::Link &link : aliases.linksOf(target)) {
      Value source = read(link.source);
      auto build = [&] { return writeBack(link.views, source, update); };
      write(link.source, choose(link.condition, build, source), call);
    }
    assign(target, update);
    markOverlapping(target, call);
    if (lasting.isConstant(target))
      emitWarning(call->getLoc(), "this writes to a constant, and a trace saves a constant as it "
                                  "was after the write; make the tensor with torch.zeros or "
                                  "torch.full, or clone it first");
    else if (Holder holder = holderOf(target))
      lasting.noteWrite(holder, call->getLoc());
  }

  void copyWrite(OperatorOp op) {
    auto plain = cast<OperatorOp>(copyWith(op, readAll(op.getOperands())));
    plain.setCallee(calleeOf(op).functionalName);
    if (failed(reportingRefusals(op, [&] { retype(plain); })))
      throw Refused();
    Value self = plain.getOperand(0);
    Value update = plain.getResult(0);
    if (update.getType() != self.getType())
      update = builder.copy(self, update, /*inPlace=*/false);
    write(op.getOperand(0), update, op);
    define(op.getOperand(0), update);
  }

  /// Leaves the builder at the end of `target`, for the caller to add a terminator.
  void copyBlock(Block &source, Block &target) {
    builder.setInsertionPointToEnd(&target);
    for (auto [index, argument] : llvm::enumerate(source.getArguments()))
      define(argument, target.insertArgument(index, argument.getType(), argument.getLoc()));
    for (Operation &op : source.without_terminator()) {
      builder.setLoc(op.getLoc());
      if (isWrite(&op))
        copyWrite(cast<OperatorOp>(op));
      else if (op.getNumRegions() > 0)
        copyControlFlow(&op);
      else if (!isLiteral(&op))
        define(op.getResults(), copyWith(&op, readAll(op.getOperands()))->getResults());
    }
    builder.setLoc(source.getTerminator()->getLoc());
  }

  /// The roots from outside that a branch or a loop writes become further results of it.
  void copyControlFlow(Operation *op) {
    auto carried = llvm::filter_to_vector(
        aliases.writtenIn(op), [&](Value root) { return memory.current.contains(root); });
    OperationState state(op->getLoc(), op->getName(), readAll(op->getOperands()),
                         op->getResultTypes(), op->getAttrs());
    for (Value root : carried) {
      state.addTypes(root.getType());
      if (isa<WhileOp>(op))
        state.addOperands(latest(root));
    }
    // A write late in one iteration comes before a read early in the next.
    if (isa<WhileOp>(op))
      op->walk([&](Operation *nested) {
        if (isWrite(nested))
          for (Value root : aliases.rootsOf(nested->getOperand(0)))
            markOverlapping(root, nested);
      });

    DenseMap<Value, Operation *> uncertain;
    for (Region &region : op->getRegions()) {
      OpBuilder::InsertionGuard guard(builder);
      llvm::SaveAndRestore outside(memory);
      Block &block = state.addRegion()->emplaceBlock();
      if (isa<WhileOp>(op))
        assignAll(carried, llvm::map_to_vector(carried, [&](Value root) -> Value {
                    return block.addArgument(root.getType(), root.getLoc());
                  }));
      copyBlock(region.front(), block);
      Operation *yield = region.front().getTerminator();
      SmallVector<Value> yielded = readAll(yield->getOperands());
      for (Value root : carried)
        yielded.push_back(latest(root));
      copyWith(yield, yielded);
      uncertain.insert_range(memory.uncertain);
    }
    Operation *copy = builder.OpBuilder::create(state);
    memory.uncertain = std::move(uncertain);
    assignAll(carried, copy->getResults().take_back(carried.size()));
    define(op->getResults(), copy->getResults());
  }

  /// A root with links is left older than the write, so that its next read follows them.
  void assignAll(ArrayRef<Value> roots, ValueRange values) {
    for (auto [root, value] : llvm::zip_equal(roots, values)) {
      assign(root, value);
      if (!aliases.linksOf(root).empty())
        memory.current[root].time = 0;
    }
  }

  void storeWrittenHolders() {
    DenseSet<Holder> replaced;
    for (StoreOp store : method.getOps<StoreOp>())
      replaced.insert(store.getSymbolAttr().getAttr());
    for (Operation &op : method.front()) {
      Value root = op.getNumResults() == 1 ? op.getResult(0) : nullptr;
      Holder holder = root ? holderOf(root) : nullptr;
      if (holder && hasChanged(root) && !lasting.isConstant(root) && !replaced.contains(holder))
        StoreOp::create(builder, holder, read(root));
    }
  }

  func::FuncOp method;
  const Aliases &aliases;
  LastingTensors &lasting;
  CallBuilder builder;
  Memory memory;
  unsigned clock = 0;
};

LogicalResult functionalize(ModuleOp module) {
  mergeTiedParameters(module);
  LastingTensors lasting(module);
  for (func::FuncOp method : methodsOf(module)) {
    method.walk([](OperatorOp op) {
      if (isWrite(op) && op.getNumResults() == 1 && op.getNumOperands() > 0)
        op.getResult(0).replaceAllUsesWith(op.getOperand(0));
    });
    Aliases aliases;
    if (failed(aliases.analyze(method)))
      return failure();
    lasting.noteSharing(method, aliases);
    try {
      Rewriter(method, aliases, lasting).run();
    } catch (const Refused &) {
      return failure();
    }
    eraseUnusedLiterals(method);
  }
  return lasting.makeStates();
}

struct FunctionalizePass : impl::FunctionalizePassBase<FunctionalizePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(requireInferred(module, getArgument())) ||
        (llvm::any_of(methodsOf(module), dependsOnAliasing) && failed(functionalize(module))))
      signalPassFailure();
  }
};

} // namespace
} // namespace kiln::ts
