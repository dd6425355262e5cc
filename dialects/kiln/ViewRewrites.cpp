// Rewrites that shorten chains of views.

#include "dialects/kiln/Patterns.h"

using namespace mlir;

namespace kiln {
namespace {

Value mergeReshapes(ReshapeOp op, Graph &graph) {
  if (op.getInput().getType() == op.getType())
    return op.getInput();
  auto inner = op.getInput().getDefiningOp<ReshapeOp>();
  return inner ? graph.reshape(inner.getInput(), shapeOf(op)) : nullptr;
}

Value mergePermutes(PermuteOp op, Graph &graph) {
  auto inner = op.getInput().getDefiningOp<PermuteOp>();
  if (!inner)
    return llvm::is_sorted(op.getOrder()) ? op.getInput() : nullptr;
  auto order = llvm::map_to_vector(op.getOrder(), [&](auto dim) { return inner.getOrder()[dim]; });
  return graph.permute(inner.getInput(), order);
}

Value permuteToReshape(PermuteOp op, Graph &graph) {
  Shape shape = shapeOf(op.getInput());
  auto moved = llvm::filter_to_vector(op.getOrder(), [&](auto dim) { return shape[dim] != 1; });
  // Merging with a following permutation may remove both.
  bool mayMerge = llvm::any_of(op->getUsers(), llvm::IsaPred<PermuteOp>);
  return llvm::is_sorted(moved) && !mayMerge ? graph.reshape(op.getInput(), shapeOf(op)) : nullptr;
}

Value mergeBroadcasts(BroadcastOp op, Graph &graph) {
  auto inner = op.getInput().getDefiningOp<BroadcastOp>();
  return inner ? graph.broadcast(inner.getInput(), shapeOf(op)) : nullptr;
}

Value foldConstantView(ViewOpInterface op, Graph &graph) {
  Operation *source = op->getOperand(0).getDefiningOp();
  if (!isa_and_present<ConstantOp, SizeOp>(source))
    return nullptr;
  Value filled = graph.builder.clone(*source)->getResult(0);
  filled.setType(op->getResult(0).getType());
  return filled;
}

Value foldEmpty(TensorOpInterface op, Graph &graph) {
  Value result = op->getResult(0);
  if (isa<ConstantOp>(op) || product(shapeOf(result)) != 0)
    return nullptr;
  return graph.constant(0, shapeOf(result), dtypeOf(result));
}

Value dropEmptyPieces(ConcatOp op, Graph &graph) {
  auto pieces = llvm::filter_to_vector(
      ValueRange(op.getInputs()), [&](Value piece) { return shapeOf(piece)[op.getDim()] != 0; });
  if (pieces.empty() || pieces.size() == op.getInputs().size())
    return nullptr;
  return graph.concat(pieces, op.getDim());
}

/// Whether `op` is a view that leaves its operand's last dimension as it is.
bool keepsLastDim(Operation *op) {
  if (!isa_and_present<ReshapeOp, PermuteOp, SliceOp, BroadcastOp>(op))
    return false;
  Shape from = shapeOf(op->getOperand(0)), to = shapeOf(op->getResult(0));
  if (from.empty() || from.back() != to.back())
    return false;
  if (auto permute = dyn_cast<PermuteOp>(op))
    return permute.getOrder().back() + 1 == std::ssize(to);
  return !isa<SliceOp>(op) || cast<SliceOp>(op).getDim() + 1 != to.size();
}

/// Does what such a view does, to a tensor without the last dimension.
Value repeatWithoutLastDim(Operation *view, Value input, Graph &graph) {
  Shape shape = shapeOf(view->getResult(0));
  shape.pop_back();
  if (auto permute = dyn_cast<PermuteOp>(view))
    return graph.permute(input, permute.getOrder().drop_back());
  if (auto slice = dyn_cast<SliceOp>(view))
    return graph.slice(input, static_cast<int64_t>(slice.getDim()), slice.getStart(),
                       shape[slice.getDim()], slice.getStep());
  return isa<ReshapeOp>(view) ? graph.reshape(input, shape) : graph.broadcast(input, shape);
}

/// So the parts of complex tensors are not interleaved between one operator and the next.
Value unstack(SliceOp op, Graph &graph) {
  std::optional<int64_t> index = op.getStart().constant();
  if (!index || std::cmp_not_equal(op.getDim() + 1, rankOf(op)) || shapeOf(op).back() != 1)
    return nullptr;
  SmallVector<Operation *> views;
  Value source = op.getInput();
  for (; keepsLastDim(source.getDefiningOp()); source = views.back()->getOperand(0))
    views.push_back(source.getDefiningOp());
  auto stack = source.getDefiningOp<ConcatOp>();
  auto isThin = [](Value piece) { return shapeOf(piece).back() == 1; };
  if (!stack || std::cmp_not_equal(stack.getDim() + 1, rankOf(stack)) ||
      !llvm::all_of(stack.getInputs(), isThin) || *index < 0 || *index >= stack->getNumOperands())
    return nullptr;
  Value piece =
      graph.reshape(stack.getInputs()[*index], ArrayRef<Size>(shapeOf(stack)).drop_back());
  for (Operation *view : llvm::reverse(views))
    piece = repeatWithoutLastDim(view, piece, graph);
  return graph.reshape(piece, shapeOf(op));
}

} // namespace

void populateViewPatterns(RewritePatternSet &patterns) {
  addRewrite(patterns, "fold-empty", "A tensor with no elements is a constant", foldEmpty);
  addRewrite(patterns, "fold-constant-view", "A view of a constant is a constant",
             foldConstantView);
  addRewrite(patterns, "merge-reshapes", "Two reshapes are one", mergeReshapes);
  addRewrite(patterns, "merge-permutes", "Two permutations are one", mergePermutes);
  addRewrite(patterns, "merge-broadcasts", "Two broadcasts are one", mergeBroadcasts);
  addRewrite(patterns, "permute-to-reshape", "Moving dimensions of size 1 is a reshape",
             permuteToReshape);
  addRewrite(patterns, "drop-empty-pieces", "Empty operands add nothing to a concatenation",
             dropEmptyPieces);
  addRewrite(patterns, "unstack", "An item of a stack along the last dimension is what was stacked",
             unstack);
}

} // namespace kiln
