// A write through a view is imported as a write to a copy of the view, which is then put back.
// These rewrites make it one write to the whole tensor, which can then happen in place.

#include "dialects/kiln/Indexing.h"
#include "dialects/kiln/Patterns.h"
#include "passes/graph/Views.h"

using namespace mlir;

namespace kiln {
namespace {

/// An update of just the part of a tensor that an insertion puts back.
struct Nested {
  Operation *update;
  /// For each of the tensor's dimensions, the part's. It is -1 where the part has one element.
  SmallVector<int64_t> dims;
};

std::optional<Nested> matchNested(InsertOp op) {
  Index outer = symbolicIndex("#", shapeOf(op.getUpdate()));
  for (auto [position, extent] : llvm::zip_equal(outer, shapeOf(op.getUpdate())))
    position = extent == 1 ? 0 : position;
  Index inner = outer;
  Value part = op.getUpdate();
  for (; part.hasOneUse() && isa_and_present<ReshapeOp, PermuteOp>(part.getDefiningOp());
       part = part.getDefiningOp()->getOperand(0))
    inner = part.getDefiningOp<ViewOpInterface>().sourceIndex(inner);
  Operation *update = part.getDefiningOp();
  if (!part.hasOneUse() || !isa_and_present<InsertOp, ScatterOp>(update))
    return std::nullopt;

  Index place = op.getStarts();
  Nested nested{update, {}};
  for (auto [position, step, own] : llvm::zip_equal(place, op.getSteps(), outer)) {
    position += step * own;
    auto *same = llvm::find(inner, own);
    if (!own.isConstant() && same == inner.end())
      return std::nullopt;
    nested.dims.push_back(own.isConstant() ? -1 : same - inner.begin());
  }
  Value whole = skipViews(op.getBase());
  Access read = traceViews(update->getOperand(0), inner), written = traceViews(op.getBase(), place);
  if (read.tensor != whole || read.offset != written.offset)
    return std::nullopt;
  return nested;
}

Value mergeInsertions(InsertOp op, Graph &graph) {
  std::optional<Nested> nested = matchNested(op);
  auto inner = nested ? dyn_cast<InsertOp>(nested->update) : nullptr;
  if (!inner)
    return nullptr;
  Shape starts = op.getStarts(), steps = op.getSteps(), shape, given = shapeOf(inner.getUpdate());
  SmallVector<int64_t> order;
  for (auto [dim, start, step] : llvm::zip_equal(nested->dims, starts, steps)) {
    shape.push_back(dim < 0 ? 1 : given[dim]);
    if (dim < 0)
      continue;
    order.push_back(dim);
    start += step * inner.getStarts()[dim];
    step *= inner.getSteps()[dim];
  }
  for (int64_t dim : llvm::seq(rankOf(inner)))
    if (!llvm::is_contained(order, dim)) {
      if (given[dim] != 1)
        return nullptr;
      order.push_back(dim);
    }
  Value update = graph.reshape(graph.permute(inner.getUpdate(), order), shape);
  return graph.insert(op.getBase(), update, starts, steps);
}

/// Only where the part has all of each dimension or one element, so that the bounds stay the same.
Value widenScatter(InsertOp op, Graph &graph) {
  std::optional<Nested> nested = matchNested(op);
  auto inner = nested ? dyn_cast<ScatterOp>(nested->update) : nullptr;
  if (!inner)
    return nullptr;
  Shape part = shapeOf(inner), whole = shapeOf(op);
  ArrayRef<int64_t> given = inner.getDims();
  for (auto [dim, extent, step] : llvm::zip_equal(nested->dims, whole, op.getSteps()))
    if (dim >= 0 && (part[dim] != extent || step != 1))
      return nullptr;
  for (auto [dim, source] : llvm::enumerate(given))
    if (source < 0 && !llvm::is_contained(nested->dims, static_cast<int64_t>(dim)))
      return nullptr;

  SmallVector<Value> indices;
  SmallVector<int64_t> dims;
  for (auto [dim, start] : llvm::zip_equal(nested->dims, op.getStarts())) {
    dims.push_back(dim < 0 ? -1 : given[dim]);
    if (dim < 0)
      indices.push_back(graph.size(start, shapeOf(inner.getUpdates())));
    else if (given[dim] < 0)
      indices.push_back(inner.getIndices()[llvm::count(given.take_front(dim), -1)]);
  }
  graph.location = inner.getLoc();
  return graph.scatter(op.getBase(), inner.getUpdates(), indices, dims, inner.getCombiner(),
                       inner.getWrap());
}

} // namespace

void populateUpdatePatterns(RewritePatternSet &patterns) {
  addRewrite(patterns, "merge-insertions",
             "An insertion into a part that is put back is one insertion", mergeInsertions);
  addRewrite(patterns, "widen-scatter",
             "A scatter into a part that is put back is a scatter into the whole", widenScatter);
}

} // namespace kiln
