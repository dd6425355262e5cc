#include "dialects/kiln/Symbols.h"
#include "lib/Plugin/Accelerators.h"
#include "passes/graph/Editing.h"
#include "passes/graph/Functions.h"
#include "passes/graph/Passes.h"
#include "passes/offload/Passes.h"
#include "passes/offload/Regions.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_PARTITIONPASS
#include "passes/offload/Passes.h.inc"

namespace {

/// Finds one accelerator's regions, and makes functions of them.
class Partitioner {
public:
  Partitioner(const Accelerator &accelerator, SymbolTable &symbols)
      : accelerator(accelerator), symbols(symbols) {}

  LogicalResult run(func::FuncOp method) {
    eraseUnusedOps(method);
    placements.clear();
    weights.clear();
    auto placeAll = [&] { method.getBody().walk([&](Operation *op) { place(op); }); };
    if (failed(askAccelerator(accelerator, method, placeAll)))
      return failure();
    SmallVector<Block *> blocks;
    method.walk([&](Block *block) { blocks.push_back(block); });
    for (Block *block : blocks)
      for (ArrayRef<Operation *> members : formRegions(*block, placements))
        outline(members);
    eraseUnusedOps(method);
    return success();
  }

private:
  bool isCopied(Operation *op) const { return placements.lookup(op) == Placement::Copied; }

  /// Whether computing it again costs less than passing its result would.
  bool isBetterCopied(Operation *op, bool isWeight) const {
    return isa<ConstantOp, IotaOp, SizeOp, BroadcastOp>(op) ||
           (isa<DequantizeOp>(op) && isWeight) ||
           (isa<ViewOpInterface>(op) && isCopied(op->getOperand(0).getDefiningOp()));
  }

  void place(Operation *op) {
    bool isWeight = isa<TensorOpInterface>(op) && symbolsUsedIn(op).empty() &&
                    llvm::all_of(op->getOperands(), [&](Value x) { return weights.contains(x); });
    if (isWeight)
      weights.insert_range(op->getResults());
    if (op->hasTrait<trait::Steers>() || isa<ExternOp, func::CallOp, func::ReturnOp>(op))
      return;
    bool isCopy = isBetterCopied(op, isWeight);
    if ((isCopy || !isWeight) && accelerator.takes(op))
      placements[op] = isCopy ? Placement::Copied : Placement::Taken;
  }

  /// Whether anything that stays outside of `inside` reads `value`, maybe through copied ops.
  bool escapes(Value value, const DenseSet<Operation *> &inside) const {
    for (SmallVector<Value> pending{value}; !pending.empty();)
      for (Operation *user : pending.pop_back_val().getUsers())
        if (isCopied(user))
          pending.push_back(user->getResult(0));
        else if (!inside.contains(user))
          return true;
    return false;
  }

  /// Clones `op`, after the copied ops that it uses. Its other operands become arguments.
  void cloneInto(OpBuilder &builder, Operation *op, IRMapping &copies, SmallVector<Value> &inputs) {
    auto isMissing = [&](Value operand) { return !copies.contains(operand); };
    for (SmallVector<Operation *> pending{op}; !pending.empty();) {
      OperandRange operands = pending.back()->getOperands();
      auto missing = llvm::find_if(operands, isMissing);
      if (missing == operands.end()) {
        builder.clone(*pending.pop_back_val(), copies);
      } else if (Value operand = *missing; isCopied(operand.getDefiningOp())) {
        pending.push_back(operand.getDefiningOp());
      } else {
        inputs.push_back(operand);
        copies.map(operand, builder.getBlock()->addArgument(operand.getType(), operand.getLoc()));
      }
    }
  }

  void outline(ArrayRef<Operation *> members) {
    Location location = members.front()->getLoc();
    OpBuilder builder(location.getContext());
    auto function = func::FuncOp::create(location, freeName(), builder.getFunctionType({}, {}));
    function.setPrivate();
    function->setAttr(kAccelerator, builder.getStringAttr(accelerator.symbol));
    symbols.insert(function);

    builder.setInsertionPointToStart(function.addEntryBlock());
    DenseSet<Operation *> inside(members.begin(), members.end());
    SmallVector<Value> inputs, outputs;
    IRMapping copies;
    for (Operation *op : members) {
      cloneInto(builder, op, copies, inputs);
      llvm::copy_if(op->getResults(), std::back_inserter(outputs),
                    [&](Value result) { return escapes(result, inside); });
    }
    func::ReturnOp::create(builder, location,
                           llvm::map_to_vector(outputs, [&](Value x) { return copies.lookup(x); }));
    function.setType(builder.getFunctionType(ValueRange(inputs), ValueRange(outputs)));
    function.setAllArgAttrs(llvm::map_to_vector(inputs, [&](Value input) {
      NamedAttribute mark(kWeightArgument, builder.getUnitAttr());
      return builder.getDictionaryAttr(ArrayRef(&mark, weights.contains(input)));
    }));

    builder.setInsertionPointAfter(members.back());
    auto call = func::CallOp::create(builder, location, function, inputs);
    for (auto [output, result] : llvm::zip_equal(outputs, call.getResults()))
      output.replaceAllUsesWith(result);
    for (Operation *op : llvm::reverse(members))
      eraseWithUsers(op);
  }

  /// The users that a member has left are copied ops that only its region needed.
  void eraseWithUsers(Operation *member) {
    for (SmallVector<Operation *> pending{member}; !pending.empty();)
      if (Operation *op = pending.back(); !op->use_empty()) {
        pending.push_back(*op->user_begin());
      } else {
        placements.erase(op);
        pending.pop_back_val()->erase();
      }
  }

  std::string freeName() {
    std::string name;
    do
      name = accelerator.symbol + "_" + std::to_string(count++);
    while (symbols.lookup(name));
    return name;
  }

  const Accelerator &accelerator;
  SymbolTable &symbols;
  Placements placements;
  /// The values that depend on weights alone.
  DenseSet<Value> weights;
  int count = 0;
};

struct PartitionPass : impl::PartitionPassBase<PartitionPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(requireGraph(module, getArgument())) || failed(inlineCalls(module)))
      return signalPassFailure();
    SymbolTable symbols(module);
    for (const Accelerator &accelerator : accelerators()) {
      Partitioner partitioner(accelerator, symbols);
      for (func::FuncOp method : llvm::to_vector(module.getOps<func::FuncOp>()))
        if (method.isPublic() && failed(partitioner.run(method)))
          return signalPassFailure();
    }
  }
};

} // namespace
} // namespace kiln
