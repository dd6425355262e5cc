#include "passes/graph/user/Neighbours.h"

using namespace mlir;

namespace kiln {

SetVector<Value> coneOf(Value value, size_t limit) {
  SetVector<Value> cone;
  cone.insert(value);
  for (size_t next = 0; next < cone.size() && cone.size() < limit; ++next)
    if (Operation *op = cone[next].getDefiningOp())
      cone.insert_range(op->getOperands());
  return cone;
}

SmallVector<Operation *> opsDownstreamOf(ValueRange sources, Block *block) {
  // The bound keeps a rewrite linear in the size of the graph.
  constexpr size_t kMostOps = 256;
  SetVector<Operation *> ops;
  auto addUsers = [&](ValueRange values) {
    SmallVector<Operation *> users;
    for (Value value : values)
      for (Operation *user : value.getUsers())
        if (user->getBlock() == block && isPure(user) && user->getNumResults() > 0)
          users.push_back(user);
    llvm::sort(users, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    ops.insert_range(users);
  };
  addUsers(sources);
  for (size_t next = 0; next < ops.size() && ops.size() < kMostOps; ++next)
    addUsers(ops[next]->getResults());
  return ops.takeVector();
}

} // namespace kiln
