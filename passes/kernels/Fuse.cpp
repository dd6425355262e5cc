#include "dialects/kiln/Diagnostics.h"
#include "passes/graph/Editing.h"
#include "passes/graph/Passes.h"
#include "passes/graph/Views.h"
#include "passes/kernels/DirectReads.h"
#include "passes/kernels/Indexing.h"
#include "passes/kernels/Kernel.h"
#include "passes/kernels/Outliner.h"
#include "passes/kernels/Passes.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_FUSEPASS
#include "passes/kernels/Passes.h.inc"

namespace {

/// Bounds a kernel's compile time, and the depth to which its emitter recurses.
constexpr int kMostOpsInKernel = 96;
constexpr int kLongestViewChain = 32;

/// One place at which a kernel would compute a value.
struct Demand {
  /// The op whose result the kernel stores.
  Operation *root;
  /// Demands with one path ask for the same element. Path 0 asks for the one being stored.
  int path = 0;
  /// Whether each element would be computed several times.
  bool repeated = false;
  int views = 0;

  bool operator==(const Demand &other) const { return root == other.root && path == other.path; }
};

/// Costs nothing to compute again.
bool isFree(Operation *op) {
  return op->hasTrait<trait::View>() ||
         (op->hasTrait<trait::Inlinable>() && op->getNumOperands() == 0);
}

/// Costs only a comparison to compute again.
bool isPadding(Operation *op) {
  auto insert = dyn_cast<InsertOp>(op);
  return insert && insert.getBase().getDefiningOp<ConstantOp>();
}

bool isFusable(Operation *op) {
  return op->hasTrait<trait::Inlinable>() || op->hasTrait<trait::Anchor>();
}

/// Whether the op reads an element of the operand more than once.
bool repeats(OpOperand &operand) {
  Operation *op = operand.getOwner();
  if (auto gather = dyn_cast<GatherOp>(op); gather && operand.getOperandNumber() == 0)
    return product(shapeOf(gather)).estimate() > product(shapeOf(operand.get())).estimate();
  return isa<BroadcastOp, WindowOp, ToWinogradOp>(op) || isWinogradSource(operand);
}

/// Decides, from the last op to the first, which values are stored and which kernels compute the
/// rest.
class Grouping {
public:
  explicit Grouping(func::FuncOp function) {
    function.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) { visit(op); });
  }

  /// The ops that end a kernel, last first.
  ArrayRef<Operation *> roots() const { return kernelRoots; }

  bool isReadFromMemory(OpOperand &operand) const {
    Operation *producer = operand.get().getDefiningOp();
    return !producer || !isFusable(producer) || memoryUses.contains(&operand) ||
           (stored.contains(operand.get()) && !isFree(producer));
  }

private:
  void store(OpOperand &operand) {
    stored.insert(operand.get());
    memoryUses.insert(&operand);
  }

  void visit(Operation *op) {
    if (!isFusable(op)) {
      for (OpOperand &operand : op->getOpOperands())
        store(operand);
      return;
    }
    Value value = op->getResult(0);
    SmallVector<Demand> own = std::move(demands[value]);
    if (!isFree(op) && !own.empty() && (stored.contains(value) || !join(op, own))) {
      stored.insert(value);
      own.clear();
    }
    if (stored.contains(value)) {
      // A stored reshape is another name for its operand's memory.
      if (isa<ReshapeOp>(op)) {
        stored.insert(op->getOperand(0));
      } else {
        kernelRoots.push_back(op);
        own.push_back({op});
        if (op->hasTrait<trait::Anchor>())
          anchored.insert(op);
      }
    }
    if (!own.empty())
      demandOperands(op, own);
  }

  /// Adds `op` to the one kernel that needs it, if that is sound and saves work.
  bool join(Operation *op, ArrayRef<Demand> own) {
    const Demand &demand = own.front();
    if (own.size() > 1 || (demand.repeated && !isPadding(op)) ||
        demand.root->getBlock() != op->getBlock() || opCounts[demand.root] >= kMostOpsInKernel)
      return false;
    bool takesEpilogue = op->hasTrait<trait::TakesEpilogue>();
    if (op->hasTrait<trait::Anchor>() &&
        !(takesEpilogue && demand.path == 0 && anchored.insert(demand.root).second))
      return false;
    ++opCounts[demand.root];
    return true;
  }

  void demandOperands(Operation *op, ArrayRef<Demand> own) {
    MutableArrayRef<OpOperand> operands = op->getOpOperands();
    if (op->hasAttr(plan::kReadsViews)) {
      // An attention's bias is in no product.
      size_t copied = std::min<size_t>(operands.size(), 3);
      for (OpOperand &operand : operands.take_front(copied))
        store(furthestContiguousUse(operand));
      operands = operands.drop_front(copied);
    } else if (auto matmul = dyn_cast<PackedMatmulOp>(op)) {
      return placeOperands(matmul);
    }
    for (OpOperand &operand : operands)
      for (Demand demand : own) {
        // A kernel can store its rows in any order, so a last permutation of them is no new path.
        auto permute = dyn_cast<PermuteOp>(op);
        bool ordersRows =
            permute && op == demand.root && permute.getOrder().back() == rankOf(permute) - 1;
        if (!op->hasTrait<trait::Elementwise>() && !ordersRows)
          demand.path = ++paths;
        demand.repeated |= repeats(operand);
        demand.views = op->hasTrait<trait::View>() ? demand.views + 1 : 0;
        if (demand.views > kLongestViewChain)
          store(operand);
        else if (!llvm::is_contained(demands[operand.get()], demand))
          demands[operand.get()].push_back(demand);
      }
  }

  /// A matmul reads memory directly: its rhs as it lies, and its lhs through simple views.
  void placeOperands(PackedMatmulOp matmul) {
    store(matmul.getRhsMutable());
    SmallVector<OpOperand *> uses{&matmul.getLhsMutable()};
    while (isView(uses.back()->get()))
      uses.push_back(&uses.back()->get().getDefiningOp()->getOpOperand(0));
    // The furthest that serves: a copy of an image is far smaller than one of its windows.
    while (uses.size() > 1 && !isReadableAsRuns(matmul.getLhs(), uses.back()->get()))
      uses.pop_back();
    store(*uses.back());
  }

  DenseMap<Value, SmallVector<Demand>> demands;
  DenseSet<Value> stored;
  DenseSet<OpOperand *> memoryUses;
  DenseSet<Operation *> anchored;
  DenseMap<Operation *, int> opCounts;
  SmallVector<Operation *> kernelRoots;
  int paths = 0;
};

/// The op by which a kernel is known in profiles: its anchor, else its last op that does work.
Operation *mainOpOf(const Subgraph &subgraph) {
  Operation *main = subgraph.ops.back();
  for (Operation *op : subgraph.ops) {
    if (op->hasTrait<trait::Anchor>())
      return op;
    if (!isFree(op))
      main = op;
  }
  return main;
}

Value createLaunch(const Subgraph &subgraph, Outliner &outliner) {
  Operation *main = mainOpOf(subgraph);
  auto map = dyn_cast<MapOp>(main);
  func::FuncOp kernel = outliner.outline(subgraph, map ? stringifyEnum(map.getFunction())
                                                       : main->getName().stripDialect());
  OpBuilder builder(subgraph.ops.back());
  auto launch = LaunchOp::create(builder, main->getLoc(), subgraph.result.getType(),
                                 kernel.getSymName(), subgraph.inputs.getArrayRef());
  SmallVector<Attribute> faults;
  for (Operation *op : subgraph.ops)
    if (std::string message = faultMessage(op); !message.empty())
      faults.push_back(builder.getStringAttr(message + describePlace(op->getLoc())));
  if (!faults.empty())
    launch->setAttr(plan::kFaults, builder.getArrayAttr(faults));
  return launch;
}

void fuse(func::FuncOp function, Outliner &outliner) {
  Grouping grouping(function);
  auto launches = llvm::map_to_vector(llvm::reverse(grouping.roots()), [&](Operation *root) {
    auto isInput = [&](OpOperand &operand) { return grouping.isReadFromMemory(operand); };
    return createLaunch(Subgraph::ending(root->getResult(0), isInput), outliner);
  });
  for (auto [root, launch] : llvm::zip_equal(llvm::reverse(grouping.roots()), launches))
    root->getResult(0).replaceAllUsesWith(launch);
  eraseUnusedOps(function);
}

struct FusePass : impl::FusePassBase<FusePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(requireGraph(module, getArgument())))
      return signalPassFailure();
    WalkResult walk = module.walk([](Operation *op) -> WalkResult {
      if (isa<ConvOp, MatmulOp>(op))
        return op->emitError("--kiln-fuse needs a layout for this op: run --kiln-cpu-layout first, "
                             "or --kiln-cuda-layout");
      return WalkResult::advance();
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    Outliner outliner(module, plan::kKernel);
    for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>()))
      if (!function->hasAttr(plan::kKernel)) {
        eraseUnusedOps(function);
        fuse(function, outliner);
      }
  }
};

} // namespace
} // namespace kiln
