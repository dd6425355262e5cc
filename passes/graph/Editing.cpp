#include "passes/graph/Editing.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace kiln {

void eraseUnusedOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace kiln
