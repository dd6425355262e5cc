#include "dialects/exec/Ownership.h"

#include "dialects/exec/Lifetimes.h"
#include "dialects/kiln/Signature.h"

using namespace mlir;

namespace kiln::exec {
namespace {

bool liesInOtherBranch(Operation *first, Operation *second) {
  for (Operation *op = first; op->getParentOp(); op = op->getParentOp())
    if (op->getParentOp()->isProperAncestor(second))
      return !op->getParentRegion()->isAncestor(second->getParentRegion());
  return false;
}

bool isLastUse(OpOperand &use) {
  Value root = skipReshapes(use.get());
  Operation *user = use.getOwner();
  if (auto loop = user->getParentOfType<WhileOp>();
      loop && !loop.getBody().isAncestor(root.getParentRegion()))
    return false;
  SmallVector<Value> names{root};
  while (!names.empty())
    for (OpOperand &other : names.pop_back_val().getUses()) {
      Operation *reader = other.getOwner();
      if (isa<ReshapeOp>(reader)) {
        names.push_back(reader->getResult(0));
      } else if (&other != &use && !liesInOtherBranch(reader, user)) {
        // These may keep the memory itself, under another name.
        if (isa<YieldOp, WhileOp, WriteStateOp>(reader) || !cannotFollow(reader, user))
          return false;
      }
    }
  return true;
}

/// The states and inputs whose first values the function is sure to replace.
SmallVector<Value> replacedBy(FunctionOpInterface function) {
  SmallVector<Value> replaced;
  for (unsigned result : llvm::seq(function.getNumResults()))
    if (auto input = function.getResultAttrOfType<IntegerAttr>(result, signature::kWrites))
      replaced.push_back(function.getArgument(input.getInt()));
  DenseMap<Attribute, SmallVector<ReadStateOp, 1>> reads;
  function.walk([&](ReadStateOp read) { reads[read.getStateAttr()].push_back(read); });
  for (auto write : function.front().getOps<WriteStateOp>())
    if (auto own = reads.lookup(write.getStateAttr());
        own.size() == 1 && own.front()->getParentOp() == function)
      replaced.push_back(own.front());
  return replaced;
}

OpOperand *updatedInProgram(Operation *op) {
  auto dispatch = dyn_cast<DispatchOp>(op);
  ArrayRef<int64_t> ties =
      dispatch ? dispatch.getTies().value_or(ArrayRef<int64_t>()) : ArrayRef<int64_t>();
  if (!ties.empty() && ties.front() >= 0)
    return &op->getOpOperand(ties.front());
  return isa<ExtendOp>(op) ? &op->getOpOperand(0) : nullptr;
}

} // namespace

bool cannotFollow(Operation *first, Operation *second) {
  if (liesInOtherBranch(first, second))
    return true;
  for (; first->getBlock(); first = first->getParentOp())
    if (Operation *other = first->getBlock()->findAncestorOpInBlock(*second))
      return first->isBeforeInBlock(other);
  return false;
}

Ownership::Ownership(FunctionOpInterface function, Updated updated) : updated(std::move(updated)) {
  // What is overwritten there is saved by the host.
  if (Target target = targetOf(function); !target || target.sharesHostMemory())
    for (Value value : replacedBy(function))
      origins[value] = value;
  visit(function.front());
}

Ownership::Ownership(ProgramOp program) : Ownership(program, updatedInProgram) {}

bool Ownership::persists(Value owner) {
  return !isa<BlockArgument>(owner) || !isa<WhileOp>(owner.getParentBlock()->getParentOp());
}

Value Ownership::link(OpOperand &use) {
  Value origin = origins.lookup(use.get());
  if (!origin || !isLastUse(use))
    return nullptr;
  links.insert(&use);
  return origin;
}

Value Ownership::resolve(Value origin) const {
  if (!origin || brokenOrigins.contains(origin))
    return nullptr;
  Value outer = resolve(outerOrigins.lookup(origin));
  return outer ? outer : origin;
}

void Ownership::visit(Block &block) {
  for (Operation &op : block) {
    if (auto branch = dyn_cast<IfOp>(op)) {
      visit(branch);
    } else if (auto loop = dyn_cast<WhileOp>(op)) {
      visit(loop);
    } else if (auto reshape = dyn_cast<ReshapeOp>(op)) {
      origins[reshape] = origins.lookup(reshape.getInput());
    } else if (OpOperand *base = updated(&op)) {
      // The caller's memory cannot grow.
      auto owner = dyn_cast_if_present<BlockArgument>(ownerOf(base->get()));
      if (!owner || !persists(owner) || base->get().getType() == op.getResult(0).getType())
        origins[op.getResult(0)] = link(*base);
    }
  }
}

void Ownership::visit(IfOp op) {
  for (Region &branch : op->getRegions())
    visit(branch.front());
  for (OpResult result : op.getResults()) {
    auto linkYield = [&](Region &branch) {
      return link(branch.front().getTerminator()->getOpOperand(result.getResultNumber()));
    };
    if (Value origin = linkYield(op.getThenRegion()); origin == linkYield(op.getElseRegion()))
      origins[result] = origin;
  }
}

void Ownership::visit(WhileOp op) {
  Block &body = op.getBody().front();
  for (auto [argument, initial] : llvm::zip_equal(body.getArguments(), op->getOpOperands())) {
    origins[argument] = argument;
    outerOrigins[argument] = link(initial);
  }
  visit(body);
  for (auto [argument, next, result] : llvm::zip_equal(
           body.getArguments(), body.getTerminator()->getOpOperands(), op.getResults())) {
    Value outer = outerOrigins.lookup(argument);
    if (link(next) == argument)
      origins[result] = outer ? outer : argument;
    else
      brokenOrigins.insert(argument);
  }
}

} // namespace kiln::exec
