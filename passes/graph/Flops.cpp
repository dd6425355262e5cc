#include "passes/graph/Flops.h"

using namespace mlir;

namespace kiln {

Size contractionFlops(Operation *op) {
  if (op->getNumResults() != 1)
    return 0;
  Size twiceResults = 2 * product(shapeOf(op->getResult(0)));
  if (auto matmul = dyn_cast<MatmulOp>(op))
    return twiceResults * shapeOf(matmul.getLhs()).back();
  if (auto matmul = dyn_cast<PackedMatmulOp>(op))
    return twiceResults * shapeOf(matmul.getRhs())[2];
  if (auto conv = dyn_cast<ConvOp>(op))
    return twiceResults * product(ArrayRef(shapeOf(conv.getFilter())).drop_front());
  if (auto attention = dyn_cast<AttentionOp>(op))
    return (twiceResults + 2 * product(shapeOf(attention.getQuery()))) *
           shapeOf(attention.getKey()).end()[-2];
  return 0;
}

} // namespace kiln
