#include "passes/exec/Grouping.h"

#include "dialects/exec/Kernel.h"
#include "dialects/exec/Lifetimes.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace kiln {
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
  /// The operand that it is for, if the target stages that, and whether it is for the same element.
  OpOperand *staged = nullptr;
  bool keepsRows = false;

  bool operator==(const Demand &other) const { return root == other.root && path == other.path; }
};

/// Costs only a comparison to compute again.
bool isPadding(Operation *op) {
  auto insert = dyn_cast<InsertOp>(op);
  return insert && insert.getBase().getDefiningOp<ConstantOp>();
}

bool narrows(Operation *op) {
  return isa<CastOp, QuantizeOp>(op) &&
         (isFloat(dtypeOf(op->getOperand(0))) || isByte(dtypeOf(op->getResult(0)))) &&
         byteWidth(dtypeOf(op->getResult(0))) < byteWidth(dtypeOf(op->getOperand(0)));
}

/// Whether the rows of `value` are long, and run across memory.
bool hasTransposedRows(Value value) {
  constexpr int64_t kShortestRow = 16;
  auto permute = exec::skipReshapes(value).getDefiningOp<PermuteOp>();
  if (!permute || less(shapeOf(value).back(), kShortestRow) == 1)
    return false;
  Shape source = shapeOf(permute.getInput());
  return shapeOf(permute).back() != 1 &&
         product(ArrayRef(source).drop_front(permute.getOrder().back() + 1)) != 1;
}

/// Whether `op` repeats whole rows of its first operand. Transposed ones are better gathered once.
bool repeatsRows(Operation *op) {
  if (auto gather = dyn_cast<GatherOp>(op))
    return gather.rereads(gather.getSourceMutable()) && !gather.getDims().empty() &&
           gather.getDims().back() == rankOf(gather) - 1;
  return isa<BroadcastOp>(op) && llvm::none_of(op->getUsers(), llvm::IsaPred<exec::RowMatmulOp>);
}

bool isFusable(Operation *op) {
  return isa<InlinableOpInterface>(op) || op->hasTrait<trait::Anchor>();
}

/// Works from the last op to the first.
class Grouping {
public:
  Grouping(FunctionOpInterface function, const DenseSet<Operation *> &apart,
           const DenseSet<Operation *> &inPlace)
      : target(exec::targetOf(function)) {
    for (Operation *op : apart)
      for (OpOperand &use : op->getUses())
        store(use);
    for (Operation *op : inPlace)
      store(op->getOpOperand(0));
    function->walk([&](Operation *op) {
      if (repeatsRows(op) && hasTransposedRows(op->getOperand(0)))
        store(op->getOpOperand(0));
      if (op->hasTrait<trait::TakesEpilogue>())
        epilogues[op] = op;
      if (op->hasTrait<trait::Elementwise>())
        for (Value operand : op->getOperands())
          if (Operation *anchor = epilogues.lookup(operand.getDefiningOp());
              anchor && (!epilogues.contains(op) || !isa<NormalizeOp>(anchor)))
            epilogues[op] = anchor;
    });
    function->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) { visit(op); });
  }

  SmallVector<Subgraph, 0> kernels() const {
    return llvm::map_to_vector<0>(llvm::reverse(results), [&](const auto &kernel) {
      return Subgraph::ending(kernel.second, [&](OpOperand &operand) {
        return isReadFromMemory(operand, kernel.first);
      });
    });
  }

private:
  bool isReadFromMemory(OpOperand &operand, Operation *root) const {
    Operation *producer = operand.get().getDefiningOp();
    return !producer || !isFusable(producer) || memoryUses.contains(&operand) ||
           (stored.contains(operand.get()) && !isFree(producer) && rootOf.lookup(producer) != root);
  }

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
    if (op->getNumResults() > 1) {
      stored.insert_range(op->getResults());
      return startKernel(op, {});
    }
    Value value = op->getResult(0);
    SmallVector<Demand> own = std::move(demands[value]);
    if (!isFree(op) && !own.empty() && (stored.contains(value) || !join(op, own))) {
      stored.insert(value);
      if (std::optional<Demand> first = shareResult(op, own))
        return demandOperands(op, *first);
      own.clear();
    }
    if (stored.contains(value)) {
      if (!isa<ReshapeOp>(op))
        return startKernel(op, std::move(own));
      // A stored reshape is another name for its operand's memory.
      stored.insert(op->getOperand(0));
    }
    if (!own.empty())
      demandOperands(op, own);
  }

  /// `others` are the kernels that compute `op` again.
  void startKernel(Operation *op, SmallVector<Demand> others) {
    llvm::append_range(results[op], op->getResults());
    rootOf[op] = op;
    if (op->hasTrait<trait::Anchor>())
      anchored.insert(op);
    others.push_back({op});
    demandOperands(op, others);
  }

  /// Adds `op` to the one kernel that needs it, if that is sound and saves work.
  bool join(Operation *op, ArrayRef<Demand> own) {
    const Demand &demand = own.front();
    if (own.size() > 1 || (demand.repeated && !isPadding(op)) ||
        demand.root->getBlock() != op->getBlock() || opCounts[demand.root] >= kMostOpsInKernel)
      return false;
    if (!(demand.staged && epilogues.contains(op) ? admitToStaging(op, demand) : admit(op, demand)))
      return false;
    ++opCounts[demand.root];
    rootOf[op] = demand.root;
    return true;
  }

  bool admit(Operation *op, const Demand &demand) {
    // The anchor before `op` cannot join this kernel. It is cheaper to store `op` than the anchor.
    if (narrows(op) && epilogues.contains(op) &&
        (demand.path != 0 || anchored.contains(demand.root)))
      return false;
    return !op->hasTrait<trait::Anchor>() ||
           (op->hasTrait<trait::TakesEpilogue>() && demand.path == 0 &&
            anchored.insert(demand.root).second);
  }

  /// Of anchors and their epilogues, only one normalisation is worth repeating in each block.
  bool admitToStaging(Operation *op, const Demand &demand) {
    auto norm = dyn_cast<NormalizeOp>(epilogues.lookup(op));
    return norm && demand.keepsRows && exec::hasRowsOf(norm, *demand.staged) &&
           (op != norm || normalized.insert(demand.root).second);
  }

  /// Makes a value that must be stored a further result of the first kernel that needs it, if that
  /// has no anchor yet, wants only the element that it is storing, and runs before all other users.
  std::optional<Demand> shareResult(Operation *op, ArrayRef<Demand> own) {
    if (!op->hasTrait<trait::Elementwise>() && !op->hasTrait<trait::TakesEpilogue>())
      return std::nullopt;
    // Demands arrive from the last user to the first.
    Demand first = own.back();
    Block *block = op->getBlock();
    auto waits = [&](OpOperand &use) {
      Operation *user = rootOf.lookup_or(use.getOwner(), use.getOwner());
      return user == first.root ? !memoryUses.contains(&use)
                                : first.root->isBeforeInBlock(block->findAncestorOpInBlock(*user));
    };
    auto isInFirst = [&](const Demand &demand) { return demand.root == first.root; };
    if (first.path != 0 || first.root->getBlock() != block || anchored.contains(first.root) ||
        llvm::count_if(own, isInFirst) > 1 || !llvm::all_of(op->getUses(), waits) ||
        !join(op, first))
      return std::nullopt;
    results[first.root].push_back(op->getResult(0));
    return first;
  }

  void demandOperands(Operation *op, ArrayRef<Demand> own) {
    for (OpOperand &operand : op->getOpOperands()) {
      if (memoryUses.contains(&operand))
        continue;
      if (OpOperand *use = target ? target.useInMemory(operand) : nullptr) {
        store(*use);
        continue;
      }
      for (Demand demand : own) {
        // A kernel can store its rows in any order, so a last permutation of them is no new path.
        auto permute = dyn_cast<PermuteOp>(op);
        bool ordersRows =
            permute && op == demand.root && permute.getOrder().back() == rankOf(permute) - 1;
        if (!op->hasTrait<trait::Elementwise>() && !ordersRows)
          demand.path = ++paths;
        if (target && target.stages(operand))
          demand.staged = &operand;
        demand.keepsRows =
            demand.staged == &operand ||
            (demand.keepsRows && (op->hasTrait<trait::Elementwise>() || isa<ReshapeOp>(op)));
        demand.repeated |= cast<TensorOpInterface>(op).rereads(operand);
        demand.views = isa<ViewOpInterface>(op) ? demand.views + 1 : 0;
        if (demand.views > kLongestViewChain)
          store(operand);
        else if (!llvm::is_contained(demands[operand.get()], demand))
          demands[operand.get()].push_back(demand);
      }
    }
  }

  exec::Target target;
  DenseMap<Value, SmallVector<Demand>> demands;
  DenseSet<Value> stored;
  DenseSet<OpOperand *> memoryUses;
  /// The roots of kernels that have an anchor, and of those that have a staged normalisation.
  DenseSet<Operation *> anchored, normalized;
  /// The anchors that take an epilogue and the ops that could be one, each with its anchor.
  DenseMap<Operation *, Operation *> epilogues;
  DenseMap<Operation *, int> opCounts;
  /// By the op that ends a kernel, last first.
  llvm::MapVector<Operation *, SmallVector<Value, 1>> results;
  /// For an op that one kernel computes.
  DenseMap<Operation *, Operation *> rootOf;
  int paths = 0;
};

} // namespace

bool isFree(Operation *op) {
  // Reading bytes again costs less than storing floats.
  if (isa<DequantizeOp>(op) || (isa<CastOp>(op) && isFloat(dtypeOf(op->getResult(0)))))
    return isByte(dtypeOf(op->getOperand(0)));
  return isa<ViewOpInterface>(op) || (isa<InlinableOpInterface>(op) && op->getNumOperands() == 0);
}

SmallVector<Subgraph, 0> groupIntoKernels(FunctionOpInterface function,
                                          const DenseSet<Operation *> &apart,
                                          const DenseSet<Operation *> &inPlace) {
  return Grouping(function, apart, inPlace).kernels();
}

} // namespace kiln
