#include "dialects/kiln/Signature.h"
#include "dialects/kiln/Symbols.h"
#include "passes/graph/Passes.h"
#include "passes/kernels/Kernel.h"
#include "passes/kernels/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_PLANMEMORYPASS
#include "passes/kernels/Passes.h.inc"

namespace {

/// Numbers the ops in program order, and finds when each launch's memory is last read.
class Lifetimes {
public:
  explicit Lifetimes(func::FuncOp function) {
    function.walk([&](Operation *op) {
      int64_t now = times.size();
      times[op] = now;
    });
    function.walk([&](Operation *op) { visit(op); });
  }

  int64_t start(LaunchOp launch) const { return times.at(launch); }
  int64_t end(LaunchOp launch) const { return ends.lookup(launch); }

private:
  void alias(Value value, Value source) {
    SmallVector<Operation *> sources = owners.lookup(source);
    for (Operation *owner : sources)
      if (!llvm::is_contained(owners[value], owner))
        owners[value].push_back(owner);
  }

  void visit(Operation *op) {
    for (Value operand : op->getOperands())
      for (Operation *owner : owners.lookup(operand)) {
        // What a loop reads from outside must last for every iteration.
        Operation *reader = op;
        for (auto loop = op->getParentOfType<WhileOp>(); loop && !loop->isAncestor(owner);
             loop = loop->getParentOfType<WhileOp>())
          reader = loop;
        ends[owner] = std::max(ends[owner], times[reader]);
      }
    if (isa<LaunchOp>(op))
      owners[op->getResult(0)] = {op};
    for (OpResult result : op->getResults()) {
      // A loop copies what it carries, so its result is no memory of its body's.
      if (isa<ReshapeOp, WhileOp>(op))
        alias(result, op->getOperand(result.getResultNumber()));
      if (isa<IfOp>(op))
        for (Region &branch : op->getRegions())
          alias(result, branch.front().getTerminator()->getOperand(result.getResultNumber()));
    }
  }

  /// An op with regions comes after their contents.
  DenseMap<Operation *, int64_t> times;
  DenseMap<Operation *, int64_t> ends;
  /// The launches whose memory a value may be.
  DenseMap<Value, SmallVector<Operation *>> owners;
};

/// Slots that values take in turn.
class SlotPool {
public:
  /// Takes the free slot that wastes or adds the fewest bytes; of equals, the last used, which is
  /// likeliest to be in cache.
  int64_t take(const Size &bytes, int64_t start, int64_t end) {
    int64_t wanted = bytes.estimate();
    auto cost = [&](const Slot &slot) {
      return std::tuple(slot.end >= start, slot.estimate < wanted, std::abs(slot.estimate - wanted),
                        -slot.end);
    };
    auto *best = llvm::min_element(slots, [&](auto &a, auto &b) { return cost(a) < cost(b); });
    if (best == slots.end() || best->end >= start)
      best = &slots.emplace_back();
    if (!llvm::is_contained(best->demands, bytes))
      best->demands.push_back(bytes);
    best->estimate = std::max(best->estimate, wanted);
    best->end = end;
    return best - slots.begin();
  }

  Shape sizes() const {
    Shape result;
    for (const Slot &slot : slots) {
      Size &largest = result.emplace_back();
      for (const Size &bytes : slot.demands)
        largest = max(largest, bytes);
    }
    return result;
  }

private:
  struct Slot {
    SmallVector<Size> demands;
    int64_t estimate = 0;
    int64_t end = 0;
  };
  SmallVector<Slot> slots;
};

/// Whether the inputs' shapes give the value of each of `sizes`.
bool isKnownOnEntry(func::FuncOp function, ArrayRef<Size> sizes) {
  SmallVector<std::string> known = inputSymbolsOf(function);
  bool all = true;
  for (const Size &size : sizes)
    size.forEachSymbol([&](StringRef name) { all &= llvm::is_contained(known, name); });
  return all;
}

void assignOutputs(func::FuncOp function) {
  Builder builder(function);
  for (auto [index, returned] : llvm::enumerate(function.front().getTerminator()->getOperands())) {
    Value value = returned;
    while (auto reshape = value.getDefiningOp<ReshapeOp>())
      value = reshape.getInput();
    auto launch = value.getDefiningOp<LaunchOp>();
    // The output is allocated at the launch, so its shape may use no symbol defined later.
    if (launch && !launch->hasAttr(plan::kOutput) &&
        !function.getResultAttr(index, signature::kWrites) &&
        (value == returned || isKnownOnEntry(function, shapeOf(returned))))
      launch->setAttr(plan::kOutput, builder.getI64IntegerAttr(static_cast<int64_t>(index)));
  }
}

/// A loop that fills a tensor a row at a time would otherwise copy all of it at each step.
void updateInPlace(WhileOp loop, SymbolTable &symbols) {
  Block &body = loop.getBody().front();
  for (auto [carried, next] :
       llvm::zip_equal(body.getArguments(), body.getTerminator()->getOperands())) {
    auto launch = next.getDefiningOp<LaunchOp>();
    if (!launch || !carried.hasOneUse() || carried.use_begin()->getOwner() != launch)
      continue;
    unsigned position = carried.use_begin()->getOperandNumber();
    auto kernel = symbols.lookup<func::FuncOp>(launch.getKernel());
    auto insert = Kernel(kernel).value.getDefiningOp<InsertOp>();
    if (!insert || insert.getBase() != kernel.getArgument(position) ||
        !insert.getBase().hasOneUse())
      continue;
    kernel = kernel.clone();
    launch.setKernel(symbols.insert(kernel));
    for (Operation *op : {kernel.getOperation(), launch.getOperation()})
      op->setAttr(plan::kInPlace, Builder(loop).getI64IntegerAttr(position));
  }
}

void planMemory(func::FuncOp function, SymbolTable &symbols) {
  Builder builder(function);
  assignOutputs(function);
  function.walk([&](WhileOp loop) { updateInPlace(loop, symbols); });
  Lifetimes lifetimes(function);
  SlotPool arena;
  SlotPool buffers;
  function.walk([&](LaunchOp launch) {
    if (launch->hasAttr(plan::kOutput) || launch->hasAttr(plan::kInPlace))
      return;
    Size bytes = bytesOf(launch.getType());
    bool isKnown = isKnownOnEntry(function, bytes);
    int64_t slot =
        (isKnown ? arena : buffers).take(bytes, lifetimes.start(launch), lifetimes.end(launch));
    launch->setAttr(isKnown ? plan::kSlot : plan::kBuffer, builder.getI64IntegerAttr(slot));
  });
  function->setAttr(plan::kArena, ShapeAttr::get(function.getContext(), arena.sizes()));
}

struct PlanMemoryPass : impl::PlanMemoryPassBase<PlanMemoryPass> {
  void runOnOperation() override {
    if (failed(requireGraph(getOperation(), getArgument())))
      return signalPassFailure();
    SymbolTable symbols(getOperation());
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      if (function->hasAttr(plan::kKernel) || function->hasAttr(plan::kArena))
        continue;
      WalkResult walk = function.walk([](Operation *op) -> WalkResult {
        if (op->getNumRegions() == 0 && op->getNumResults() > 0 &&
            !isa<LaunchOp, ReshapeOp, ReadOp, ReadStateOp>(op))
          return op->emitError("--kiln-plan-memory needs kernels: run --kiln-fuse first");
        return WalkResult::advance();
      });
      if (walk.wasInterrupted())
        return signalPassFailure();
      planMemory(function, symbols);
    }
  }
};

} // namespace
} // namespace kiln
