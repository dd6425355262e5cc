// Canonical forms of checks, branches and loops whose conditions are settled.

#include "dialects/kiln/Rewrite.h"

using namespace mlir;

namespace kiln {

/// Puts `values` in the place of an op's results, and `sizes` in that of the symbols it defines.
static void settle(PatternRewriter &rewriter, Operation *op, ArrayAttr defines,
                   ArrayRef<Size> sizes, ValueRange values) {
  rewriter.setInsertionPoint(op);
  Graph graph(rewriter, op->getLoc());
  // One symbol's value may use another's old one.
  auto numbers = llvm::map_to_vector(sizes, [&](const Size &size) { return graph.size(size); });
  for (auto [name, number] : llvm::zip_equal(defines.getAsValueRange<StringAttr>(), numbers))
    graph.bind(name, number);
  SmallVector<Value> results;
  for (auto [value, result] : llvm::zip_equal(values, op->getResults()))
    results.push_back(graph.reshape(value, shapeOf(result)));
  rewriter.replaceOp(op, results);
}

LogicalResult CheckOp::canonicalize(CheckOp op, PatternRewriter &rewriter) {
  if (op.getCondition().constant().value_or(0) == 0)
    return failure();
  rewriter.eraseOp(op);
  return success();
}

LogicalResult IfOp::canonicalize(IfOp op, PatternRewriter &rewriter) {
  auto onlyYields = [](Region &region) { return llvm::hasSingleElement(region.front()); };
  if (op.use_empty() && op.getDefines().empty() && llvm::all_of(op->getRegions(), onlyYields)) {
    rewriter.eraseOp(op);
    return success();
  }
  if (!op.getCondition().isConstant())
    return failure();
  Block &taken = (op.getCondition() != 0 ? op.getThenRegion() : op.getElseRegion()).front();
  auto yield = cast<YieldOp>(taken.getTerminator());
  rewriter.inlineBlockBefore(&taken, op);
  settle(rewriter, op, op.getDefines(), yield.getSizes(), yield.getValues());
  rewriter.eraseOp(yield);
  return success();
}

LogicalResult WhileOp::canonicalize(WhileOp op, PatternRewriter &rewriter) {
  Shape initial = op.getInitial();
  Size entered = op.getCondition().substitute([&](StringRef name) -> std::optional<Size> {
    for (auto [defined, size] : llvm::zip(op.getDefines().getAsValueRange<StringAttr>(), initial))
      if (defined == name)
        return size;
    return std::nullopt;
  });
  if (entered != 0)
    return failure();
  settle(rewriter, op, op.getDefines(), initial, op.getInputs());
  return success();
}

} // namespace kiln
