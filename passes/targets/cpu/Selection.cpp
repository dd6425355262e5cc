#include "passes/targets/cpu/Selection.h"

#include "dialects/kiln/Constraints.h"
#include "dialects/kiln/Graph.h"
#include "dialects/kiln/Indexing.h"

using namespace mlir;

namespace kiln::cpu {

/// A shorter row is sorted as quickly as its bytes are counted.
static constexpr int64_t kShortestRow = 64;

/// Whether the op takes one element of each row.
static bool picksFromRows(GatherOp op) {
  Shape rows = leading(shapeOf(op.getSource()));
  return shapeOf(op) == appended(rows, Size(1)) && op.getDims().back() < 0 && !op.getWrap() &&
         llvm::equal(op.getDims().drop_back(), llvm::seq<int64_t>(rows.size()));
}

void selectInPlaceOfSorting(ArgsortOp op) {
  Size length = shapeOf(op).back();
  if (!op->hasOneUse() || less(length, kShortestRow) == 1)
    return;
  Operation *user = *op->user_begin();
  auto slice = dyn_cast<SliceOp>(user);
  auto gather = dyn_cast<GatherOp>(user);
  bool takesFirst = slice && static_cast<int64_t>(slice.getDim()) == rankOf(op) - 1 &&
                    slice.getStart() == 0 && slice.getStep() == 1 &&
                    less(length, 2 * shapeOf(slice).back()) != 1;
  bool takesOne = gather && gather.getSource() == op && picksFromRows(gather);
  if ((!takesFirst && !takesOne) || user->getBlock() != op->getBlock())
    return;
  OpBuilder builder(user);
  Graph graph(builder, user->getLoc());
  Value rank;
  // Gathering from all the ranks still reports one that is out of range.
  if (takesOne)
    rank = graph.gather(graph.iota(length, 0), gather.getIndices(), -1, shapeOf(gather));
  user->replaceAllUsesWith(SelectOp::create(builder, op.getLoc(), user->getResult(0).getType(),
                                            op.getInput(), rank, op.getDescending()));
}

LogicalResult SelectOp::verify() {
  Constraints constraints(*this);
  Shape input = shapeOf(getInput()), result = shapeOf(getType());
  if (!constraints.need(!input.empty() && !result.empty(), "rows"))
    return failure();
  return constraints
      .need(less(input.back(), result.back()) != 1, "no more results than a row has elements")
      .need(!getRank() || (getRank().getType() == getType() && result.back() == 1),
            "an i64 rank for each row")
      .needResult(appended(leading(input), result.back()), DType::I64);
}

} // namespace kiln::cpu
