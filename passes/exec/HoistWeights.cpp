#include "dialects/exec/Lifetimes.h"
#include "dialects/kiln/Symbols.h"
#include "lib/Plugin/Externs.h"
#include "passes/exec/Outliner.h"
#include "passes/exec/Passes.h"
#include "passes/graph/Editing.h"
#include "passes/graph/Functions.h"
#include "passes/graph/Views.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_HOISTWEIGHTSPASS
#include "passes/exec/Passes.h.inc"

namespace {

/// A weight may be larger than its sources up to this size.
constexpr int64_t kSmallBytes = int64_t{64} * 1024;

/// In elements.
constexpr int64_t kLargestTable = int64_t{1} << 22;

/// Windows and a Fourier transform's factors read no parameter, but each of their elements is a
/// call of the maths library.
bool isDearTable(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map && dtypeOf(map) == DType::F64 &&
         llvm::is_contained({Function::Sin, Function::Cos}, map.getFunction());
}

/// Whether `op` calls an external kernel that the compiler has been given.
bool canRunNow(Operation *op) {
  auto call = dyn_cast<ExternOp>(op);
  return call && suppliedKernels() && suppliedKernels()(call.getSymbol().str());
}

/// What is known of a value that can be computed without the inputs.
struct Origin {
  /// The most elements that it takes from one parameter or table. Zero where it reads none.
  int64_t distinctElements = 0;
  /// Whether it holds those elements several times over.
  bool repeats = false;
  /// Whether its elements are those of a parameter of bytes, which the model itself may have
  /// widened.
  bool holdsBytes = false;
};

class Hoister {
public:
  Hoister(func::FuncOp method, Outliner &outliner) : method(method), outliner(outliner) {}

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
    if (!(isa<TensorOpInterface>(op) || canRunNow(op)) || !symbolsUsedIn(op).empty())
      return;
    int64_t elements = cast<ShapedType>(op->getResultTypes().front()).getNumElements();
    Origin origin;
    if (auto read = dyn_cast<ReadOp>(op)) {
      if (!outliner.symbols.lookup<ParamOp>(read.getSymbol()))
        return;
      origin.distinctElements = elements;
      origin.holdsBytes = isByte(dtypeOf(read));
    }
    if (isDearTable(op) && elements <= kLargestTable)
      origin.distinctElements = elements;
    for (Value operand : op->getOperands()) {
      auto known = origins.find(operand);
      if (known == origins.end())
        return;
      int64_t distinct = known->second.distinctElements;
      origin.holdsBytes |= known->second.holdsBytes && !known->second.repeats &&
                           isa<InlinableOpInterface>(op) && !isa<DequantizeOp>(op);
      origin.distinctElements = isa<ConcatOp>(op) ? origin.distinctElements + distinct
                                                  : std::max(origin.distinctElements, distinct);
    }
    auto repeats = [&](Value operand) { return origins[operand].repeats; };
    // Padding is kept, because a padded weight is read whole.
    if (auto insert = dyn_cast<InsertOp>(op);
        insert && origin.distinctElements > 0 && !repeats(insert.getUpdate()))
      origin.distinctElements = elements;
    if (op->hasTrait<trait::Reformats>() && !llvm::any_of(op->getOperands(), repeats))
      origin.distinctElements = elements;
    if (isa<ExternOp>(op))
      origin.distinctElements = INT64_MAX;
    for (Value result : op->getResults()) {
      int64_t own = cast<ShapedType>(result.getType()).getNumElements();
      origins[result] = {std::min(origin.distinctElements, own), own > origin.distinctElements,
                         origin.holdsBytes};
    }
  }

  bool isWorthStoring(Value value) {
    Origin origin = origins[value];
    if (isa<ReadOp, ReshapeOp, ExpandNibblesOp>(value.getDefiningOp()))
      return false;
    bool isCompact = !origin.repeats || bytesOf(value.getType()).constantTerm() <= kSmallBytes;
    if (handedOut.contains(value) && isCompact)
      return true;
    if (origin.distinctElements == 0)
      return false;
    if (origin.holdsBytes && isFloat(dtypeOf(value)) &&
        origin.distinctElements * byteWidth(dtypeOf(value)) > kSmallBytes)
      return false;
    if (isView(value))
      return !origin.repeats && (!value.getDefiningOp<SliceOp>() || multiplied.contains(value));
    return isCompact;
  }

  /// Going backwards, takes the last value worth storing on each path from a parameter.
  void findWeights() {
    DenseSet<Value> needed;
    method.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      if (op->getNumResults() > 0 && origins.contains(op->getResult(0))) {
        bool isComputed = false;
        for (Value value : op->getResults())
          if (needed.contains(value) && isWorthStoring(value))
            weights.insert(value);
          else
            isComputed |= needed.contains(value);
        if (!isComputed)
          return;
      }
      needed.insert_range(op->getOperands());
      if (auto matmul = dyn_cast<exec::RowMatmulOp>(op))
        multiplied.insert(exec::skipReshapes(matmul.storedRhs().get()));
      if (isa<ExternOp>(op))
        handedOut.insert_range(llvm::map_range(op->getOperands(), exec::skipReshapes));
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

  func::FuncOp outlinePrepare(const Subgraph &subgraph) {
    Location location = subgraph.results[0].getLoc();
    OpBuilder builder(location.getContext());
    auto function = func::FuncOp::create(location, "unnamed", builder.getFunctionType({}, {}));
    function.setPrivate();
    function->setAttr(exec::kPrepares, builder.getUnitAttr());
    SmallVector<Value> results = subgraph.copyInto(function.getBody());
    builder.setInsertionPointToEnd(&function.front());
    func::ReturnOp::create(builder, location, results);
    updateSignature(function);
    return outliner.intern(function, "prepare");
  }

  /// Gives a read of the weight that holds `value`.
  Value outline(Value value) {
    Subgraph subgraph = Subgraph::ending(
        value, [](OpOperand &operand) { return operand.get().getDefiningOp<ReadOp>() != nullptr; });
    OpBuilder builder(value.getContext());
    auto sources = llvm::map_to_vector(subgraph.inputs, [](Value input) -> Attribute {
      return input.getDefiningOp<ReadOp>().getSymbolAttr();
    });
    exec::WeightOp &weight = declared[value];
    if (!weight) {
      weight = exec::WeightOp::create(
          builder, value.getLoc(), "weight", outlinePrepare(subgraph).getSymName(),
          builder.getArrayAttr(sources), cast<RankedTensorType>(value.getType()));
      outliner.insert(weight, "weight");
    }
    builder.setInsertionPointAfterValue(value);
    return ReadOp::create(builder, value.getLoc(), value.getType(), weight.getSymName());
  }

  func::FuncOp method;
  Outliner &outliner;
  DenseMap<Value, Origin> origins;
  SetVector<Value> weights;
  /// The right operands of matmuls, which cannot be read through a slice.
  DenseSet<Value> multiplied;
  /// The operands of external kernels, which would otherwise be written out in every call.
  DenseSet<Value> handedOut;
  DenseMap<Value, exec::WeightOp> declared;
};

struct HoistWeightsPass : impl::HoistWeightsPassBase<HoistWeightsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (exec::isFused(module))
      return;
    if (failed(flattenGraph(module, getArgument())))
      return signalPassFailure();
    Outliner outliner(module);
    for (func::FuncOp method : llvm::to_vector(module.getOps<func::FuncOp>()))
      if (method.isPublic())
        Hoister(method, outliner).run();
    removeSpareSymbols(module);
  }
};

} // namespace
} // namespace kiln
