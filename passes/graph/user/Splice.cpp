#include "passes/graph/user/Splice.h"

using namespace mlir;

namespace kiln {

static bool isEarlier(Operation *a, Operation *b) { return a->isBeforeInBlock(b); }

Splice::Splice(Proposal &proposal) : proposal(proposal) { reason = plan(); }

StringRef Splice::plan() {
  SetVector<Value> needed(llvm::from_range, proposal.replacements);
  for (Operation &op : proposal.ops)
    needed.insert_range(op.getOperands());

  Block *block = proposal.replaced.front().getParentBlock();
  if (llvm::any_of(proposal.replaced, [&](Value old) { return old.getParentBlock() != block; }))
    return "its results are not all in one branch or loop";
  last = proposal.replaced.front().getDefiningOp();
  for (ArrayRef<Value> values : {needed.getArrayRef(), ArrayRef(proposal.replaced)})
    for (Value value : values)
      if (Operation *op = value.getDefiningOp(); op && op->getBlock() == block)
        last = std::max(last, op, isEarlier);

  SetVector<Value> stale(llvm::from_range, proposal.replaced);
  SetVector<Operation *> users;
  for (size_t next = 0; next < stale.size(); ++next) {
    if (needed.contains(stale[next]))
      return "one of its operands is computed from one of its results";
    for (Operation *user : stale[next].getUsers()) {
      user = block->findAncestorOpInBlock(*user);
      if (!user || isEarlier(last, user) || !users.insert(user))
        continue;
      if (!isPure(user))
        return "the program needs one of its results before all its operands are there";
      stale.insert_range(user->getResults());
    }
  }
  delayed = users.takeVector();
  llvm::sort(delayed, isEarlier);
  return "";
}

void Splice::apply(RewriterBase &rewriter) {
  Operation *next = last->getNextNode();
  rewriter.setInsertionPoint(next);
  for (Operation &op : llvm::make_early_inc_range(proposal.ops)) {
    op.remove();
    rewriter.insert(&op);
  }
  for (Operation *op : delayed)
    rewriter.moveOpBefore(op, next);
  rewriter.replaceAllUsesWith(proposal.replaced, proposal.replacements);
  SetVector<Operation *> old;
  for (Value value : proposal.replaced)
    old.insert(value.getDefiningOp());
  for (Operation *op : old)
    if (op->use_empty())
      rewriter.eraseOp(op);
}

} // namespace kiln
