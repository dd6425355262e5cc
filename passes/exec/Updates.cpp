#include "passes/exec/Updates.h"

#include "dialects/exec/Lifetimes.h"
#include "dialects/exec/Ownership.h"
#include "dialects/kiln/Indexing.h"
#include "passes/exec/Grouping.h"
#include "passes/graph/Views.h"

using namespace mlir;

namespace kiln {
namespace {

/// Whether the first piece lies at the start of the result's memory.
bool appends(ConcatOp op) {
  return op.getInputs().size() > 1 && product(ArrayRef(shapeOf(op)).take_front(op.getDim())) == 1;
}

OpOperand *updatedBy(Operation *op) {
  auto concat = dyn_cast<ConcatOp>(op);
  bool updates = isa<InsertOp, ScatterOp, exec::ExtendOp>(op) || (concat && appends(concat));
  return updates ? &op->getOpOperand(0) : nullptr;
}

void turnIntoInsertion(ConcatOp op) {
  OpBuilder builder(op);
  Graph graph(builder, op.getLoc());
  Value first = op.getInputs().front();
  Value rest = graph.concat(op.getInputs().drop_front(), static_cast<int64_t>(op.getDim()));
  Shape starts(rankOf(op)), steps(rankOf(op), 1);
  starts[op.getDim()] = shapeOf(first)[op.getDim()];
  Value extended = exec::ExtendOp::create(builder, op.getLoc(), op.getType(), first);
  op.replaceAllUsesWith(
      InsertOp::create(builder, op.getLoc(), extended, rest, starts, steps).getResult());
  op.erase();
}

/// `positions` has a tensor of one shape for each of the first dimensions of `base`.
void preserve(Graph &graph, Value base, ArrayRef<Value> positions, const Shape &shape,
              const Size &start, const Size &run) {
  Shape whole = shapeOf(base);
  Value offsets = graph.size(start, shape);
  for (auto [dim, position] : llvm::enumerate(positions)) {
    Value stride = graph.size(product(ArrayRef(whole).drop_front(dim + 1)), shape);
    offsets = graph.map(Function::Add, {offsets, graph.map(Function::Mul, {position, stride})});
  }
  exec::PreserveOp::create(graph.builder, graph.location, base, offsets, run);
}

void preserveBase(Graph &graph, InsertOp op) {
  Shape part = shapeOf(op.getUpdate()), whole = shapeOf(op), steps = op.getSteps();
  // The dimensions from this on are written in one run.
  size_t first = part.size();
  while (first > 0 && steps[first - 1] == 1 &&
         (first == part.size() || part[first] == whole[first]))
    --first;
  Shape runs(ArrayRef(part).take_front(first));
  auto positions = llvm::map_to_vector(llvm::seq<int64_t>(first), [&](int64_t dim) {
    return graph.map(Function::Mul, {graph.iota(runs, dim), graph.size(steps[dim], runs)});
  });
  preserve(graph, op.getBase(), positions, runs, linearize(op.getStarts(), whole),
           product(ArrayRef(part).drop_front(first)));
}

void preserveBase(Graph &graph, ScatterOp op) {
  Shape runs = shapeOf(op.getUpdates()), whole = shapeOf(op);
  ArrayRef<int64_t> dims = op.getDims();
  SmallVector<Value> indices = op.getIndices();
  Size run = 1;
  for (; !dims.empty() && dims.back() >= 0; dims = dims.drop_back()) {
    int64_t dim = dims.back();
    if (runs[dim] != whole[dims.size() - 1] || llvm::count(op.getDims(), dim) > 1 ||
        llvm::any_of(indices, [&](Value index) { return mayVaryAlong(index, dim); }))
      break;
    Size extent = std::exchange(runs[dim], min(runs[dim], 1));
    run *= extent;
    for (Value &index : indices)
      index = graph.slice(index, dim, 0, runs[dim]);
  }
  auto *next = indices.begin();
  auto positions = llvm::map_to_vector(llvm::seq(dims.size()), [&](size_t i) {
    if (dims[i] >= 0)
      return graph.iota(runs, dims[i]);
    Value index = *next++;
    Value isNegative = graph.map(Function::Lt, {index, graph.size(0, runs)});
    Value wrapped = graph.map(Function::Add, {index, graph.size(whole[i], runs)});
    return graph.map(Function::Select, {isNegative, wrapped, index});
  });
  preserve(graph, op.getBase(), positions, runs, 0, run);
}

} // namespace

Updates::Updates(FunctionOpInterface function) : function(function) {
  exec::Ownership first(function, updatedBy);
  SmallVector<ConcatOp> appending;
  function.walk([&](ConcatOp op) {
    if (first.ownerOf(op))
      appending.push_back(op);
  });
  llvm::for_each(appending, turnIntoInsertion);

  exec::Ownership ownership(function, updatedBy);
  function.walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      if (ownership.handsOn(use))
        deadlines[exec::skipReshapes(use.get())].push_back(op);
    Value owner = isa<InsertOp, ScatterOp>(op) ? ownership.ownerOf(op->getResult(0)) : nullptr;
    if (!owner)
      return;
    inPlace.insert(op);
    if (!exec::Ownership::persists(owner) || op->getOperand(0).getDefiningOp<exec::ExtendOp>())
      return;
    OpBuilder builder(op);
    Graph graph(builder, op->getLoc());
    if (auto insert = dyn_cast<InsertOp>(op))
      preserveBase(graph, insert);
    else
      preserveBase(graph, cast<ScatterOp>(op));
  });
}

SmallVector<Operation *> Updates::lateReadersIn(const Subgraph &kernel) const {
  Operation *root = kernel.results[0].getDefiningOp();
  auto isLate = [&](OpOperand &use) {
    return llvm::any_of(deadlines.lookup(exec::skipReshapes(use.get())), [&](Operation *deadline) {
      return deadline != use.getOwner() && !exec::cannotFollow(root, deadline);
    });
  };
  return llvm::filter_to_vector(kernel.ops, [&](Operation *op) {
    return !isa<ReshapeOp>(op) && llvm::any_of(op->getOpOperands(), isLate);
  });
}

/// A reader that has a kernel of its own runs where it stands, which is in time.
SmallVector<Subgraph, 0> Updates::groupIntoKernels() const {
  DenseSet<Operation *> apart = inPlace;
  while (true) {
    SmallVector<Subgraph, 0> kernels = kiln::groupIntoKernels(function, apart, inPlace);
    size_t before = apart.size();
    for (const Subgraph &kernel : kernels)
      apart.insert_range(lateReadersIn(kernel));
    if (apart.size() == before)
      return kernels;
  }
}

} // namespace kiln
