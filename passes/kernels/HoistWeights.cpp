#include "dialects/kiln/Symbols.h"
#include "passes/graph/Editing.h"
#include "passes/graph/Passes.h"
#include "passes/graph/Views.h"
#include "passes/kernels/Kernel.h"
#include "passes/kernels/Outliner.h"
#include "passes/kernels/Passes.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_HOISTWEIGHTSPASS
#include "passes/kernels/Passes.h.inc"

namespace {

/// A weight may be larger than its sources up to this size.
constexpr int64_t kSmallBytes = int64_t{64} * 1024;

/// What is known of a value that can be computed without the inputs.
struct Origin {
  /// The most elements that it takes from one parameter. Zero where it reads none.
  int64_t distinctElements = 0;
  /// Whether it holds those elements several times over.
  bool repeats = false;
};

class Hoister {
public:
  Hoister(func::FuncOp method, Outliner &outliner, SymbolTable &parameters)
      : method(method), outliner(outliner), parameters(parameters) {}

  void run() {
    method.walk([&](Operation *op) { classify(op); });
    findWeights();
    shareTables();
    // All are outlined before any is replaced, since one weight may be made from another.
    auto reads = llvm::map_to_vector(weights, [&](Value weight) { return outline(weight); });
    for (auto [weight, read] : llvm::zip_equal(weights, reads))
      Value(weight).replaceAllUsesWith(read);
    eraseUnusedOps(method);
  }

private:
  void classify(Operation *op) {
    if (op->getNumResults() != 1 || op->getNumRegions() != 0 || !isPure(op) ||
        !symbolsUsedIn(op).empty())
      return;
    int64_t elements = cast<ShapedType>(op->getResultTypes().front()).getNumElements();
    Origin origin;
    if (auto read = dyn_cast<ReadOp>(op)) {
      if (!parameters.lookup<ParamOp>(read.getSymbol()))
        return;
      origin.distinctElements = elements;
    }
    for (Value operand : op->getOperands()) {
      auto known = origins.find(operand);
      if (known == origins.end())
        return;
      int64_t distinct = known->second.distinctElements;
      origin.distinctElements = isa<ConcatOp>(op) ? origin.distinctElements + distinct
                                                  : std::max(origin.distinctElements, distinct);
    }
    // Padding is kept, because a packed weight needs it.
    if (auto insert = dyn_cast<InsertOp>(op);
        insert && origin.distinctElements > 0 && !origins[insert.getUpdate()].repeats)
      origin.distinctElements = elements;
    if (isa<ToWinogradOp>(op))
      origin.distinctElements = elements;
    origin.repeats = elements > origin.distinctElements;
    origin.distinctElements = std::min(origin.distinctElements, elements);
    origins[op->getResult(0)] = origin;
  }

  bool isWorthStoring(Value value) {
    Origin origin = origins[value];
    if (origin.distinctElements == 0 || isa<ReadOp, ReshapeOp>(value.getDefiningOp()))
      return false;
    if (isView(value))
      return !origin.repeats && !value.getDefiningOp<SliceOp>();
    return !origin.repeats || bytesOf(value.getType()).constantTerm() <= kSmallBytes;
  }

  /// Going backwards, takes the last value worth storing on each path from a parameter.
  void findWeights() {
    DenseSet<Value> needed;
    method.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      if (op->getNumResults() == 1 && origins.contains(op->getResult(0))) {
        Value value = op->getResult(0);
        if (!needed.contains(value))
          return;
        if (isWorthStoring(value)) {
          weights.insert(value);
          return;
        }
      }
      needed.insert_range(op->getOperands());
    });
    weights = SetVector<Value>(llvm::from_range, llvm::reverse(weights));
  }

  /// Lets gathers from a table read a weight that already holds the table in another layout.
  void shareTables() {
    for (Value weight : llvm::to_vector(weights))
      for (Value table = recoverableOperand(weight); table; table = recoverableOperand(table)) {
        auto gathers = llvm::filter_to_vector(table.getUsers(), [&](Operation *user) {
          return isa<GatherOp>(user) && user->getOperand(0) == table &&
                 !weights.contains(user->getResult(0));
        });
        for (Operation *gather : gathers) {
          OpBuilder builder(gather);
          Graph graph(builder, gather->getLoc());
          Value read = outline(weight);
          read.getDefiningOp()->moveBefore(gather);
          gather->setOperand(0, undoRearrangements(graph, table, weight, read));
        }
      }
  }

  /// Gives a read of the weight that holds `value`.
  Value outline(Value value) {
    Subgraph subgraph = Subgraph::ending(
        value, [](OpOperand &operand) { return operand.get().getDefiningOp<ReadOp>() != nullptr; });
    OpBuilder builder(value.getContext());
    auto sources = llvm::map_to_vector(subgraph.inputs, [](Value input) -> Attribute {
      return input.getDefiningOp<ReadOp>().getSymbolAttr();
    });
    WeightOp &weight = declared[value];
    if (!weight) {
      weight = WeightOp::create(
          builder, value.getLoc(), "weight", outliner.outline(subgraph, "prepare").getSymName(),
          builder.getArrayAttr(sources), cast<RankedTensorType>(value.getType()));
      outliner.insert(weight, "weight");
    }
    builder.setInsertionPointAfterValue(value);
    return ReadOp::create(builder, value.getLoc(), value.getType(), weight.getSymName());
  }

  func::FuncOp method;
  Outliner &outliner;
  SymbolTable &parameters;
  DenseMap<Value, Origin> origins;
  SetVector<Value> weights;
  DenseMap<Value, WeightOp> declared;
};

/// Keeps one of each set of weights that are made alike, and none that nothing reads.
void removeSpareWeights(ModuleOp module) {
  SymbolTable symbols(module);
  DenseMap<std::pair<Attribute, Attribute>, WeightOp> kept;
  DenseSet<Attribute> used;
  module.walk([&](ReadOp read) {
    if (auto weight = symbols.lookup<WeightOp>(read.getSymbol())) {
      weight =
          kept.try_emplace({weight.getPrepareAttr(), weight.getSources()}, weight).first->second;
      read.setSymbol(weight.getSymName());
      used.insert(weight.getSymNameAttr());
      used.insert(weight.getPrepareAttr().getAttr());
    }
  });
  for (Operation &op : llvm::make_early_inc_range(module.getOps()))
    if ((isa<WeightOp>(op) || op.hasAttr(plan::kPrepare)) &&
        !used.contains(SymbolTable::getSymbolName(&op)))
      op.erase();
}

struct HoistWeightsPass : impl::HoistWeightsPassBase<HoistWeightsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(requireGraph(module, getArgument())))
      return signalPassFailure();
    SymbolTable parameters(module);
    Outliner outliner(module, plan::kPrepare);
    for (func::FuncOp method : llvm::to_vector(module.getOps<func::FuncOp>()))
      if (method.isPublic())
        Hoister(method, outliner, parameters).run();
    removeSpareWeights(module);
  }
};

} // namespace
} // namespace kiln
