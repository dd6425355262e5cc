// What a kernel must be for every target's emitters to take it.

#include "dialects/exec/Kernel.h"
#include "dialects/kiln/Constraints.h"
#include "dialects/kiln/Symbols.h"

using namespace mlir;

namespace kiln::exec {
namespace {

/// An anchor finishes one element at a time, so nothing may ask it for another.
bool onlyFeedsEpilogue(const Kernel &kernel) {
  SetVector<Operation *> epilogue;
  epilogue.insert(kernel.anchor);
  auto isReturn = llvm::IsaPred<ReturnOp>;
  for (size_t next = 0; next < epilogue.size(); ++next)
    for (Operation *user : epilogue[next]->getUsers())
      if (user->hasTrait<trait::Elementwise>())
        epilogue.insert(user);
      else if (!isReturn(user) &&
               !(isa<PermuteOp>(user) && llvm::all_of(user->getUsers(), isReturn)))
        return false;
  return true;
}

bool onlyFeedsStagedOperand(const Kernel &kernel) {
  Target target = targetOf(kernel.op);
  OpOperand &staged = kernel.anchor->getOpOperand(0);
  if (!target || !target.stages(staged) || !hasRowsOf(kernel.stagedNorm, staged))
    return false;
  SetVector<Operation *> followers;
  followers.insert(kernel.stagedNorm);
  for (size_t next = 0; next < followers.size(); ++next)
    for (OpOperand &use : followers[next]->getUses())
      if (use.getOwner()->hasTrait<trait::Elementwise>() || isa<ReshapeOp>(use.getOwner()))
        followers.insert(use.getOwner());
      else if (&use != &staged)
        return false;
  return true;
}

LogicalResult verifyAnchor(const Kernel &kernel) {
  Value anchor = kernel.anchor->getResult(0);
  return Constraints(kernel.op)
      .need(kernel.anchor->hasTrait<trait::TakesEpilogue>() ||
                KernelOp(kernel.op).front().getTerminator()->getOperands() ==
                    ValueRange(kernel.anchor->getResults()),
            "to return " + kernel.anchor->getName().getStringRef() + " alone, as it is")
      .need(onlyFeedsEpilogue(kernel), "only elementwise ops after its anchor")
      .need(kernel.results.empty() || shapeOf(kernel.results[0].value) == shapeOf(anchor),
            "results of its anchor's shape");
}

LogicalResult verifyTies(const Kernel &kernel, ArrayRef<int64_t> ties) {
  Operation *update =
      kernel.results.size() == 1 ? kernel.results[0].value.getDefiningOp() : nullptr;
  bool isUpdate =
      isa_and_present<ScatterOp>(update) || (isa_and_present<InsertOp>(update) && !kernel.anchor);
  auto base = isUpdate ? dyn_cast<BlockArgument>(update->getOperand(0)) : nullptr;
  return Constraints(kernel.op).need(
      base && base.hasOneUse() && ties == ArrayRef<int64_t>(base.getArgNumber()),
      "a tied result to be its only one, and an insertion or a scatter into an operand that "
      "nothing else reads");
}

} // namespace

LogicalResult KernelOp::verifyRegions() {
  Constraints constraints(*this);
  auto isAnchor = [](Operation &op) { return op.hasTrait<trait::Anchor>(); };
  constraints.need(llvm::all_of(getArgumentTypes(), isCoreTensor), "tensors as its arguments")
      .need(isa<ReturnOp>(front().back()), "to end in exec.return")
      .need(llvm::count_if(front(), isAnchor) <= 2, "at most one anchor");
  for (Operation &op : front().without_terminator())
    constraints.need(isa<InlinableOpInterface>(op) || isAnchor(op),
                     "only an anchor and inlinable ops, not " + op.getName().getStringRef());
  if (!constraints)
    return failure();

  Shape sizes = getSizes().value_or(Shape());
  for (const Size &size : sizes)
    constraints.need(size.symbolName().has_value(), "only names in its 'sizes'");
  for (const std::string &name : symbolsUsedIn(*this))
    constraints.need(llvm::is_contained(sizes, Size::symbol(name)),
                     "'" + name + "' among its 'sizes'");
  Kernel kernel(*this);
  constraints.need(llvm::count_if(front(), isAnchor) <= 1 ||
                       (kernel.stagedNorm && onlyFeedsStagedOperand(kernel)),
                   "at most one anchor");
  for (const Kernel::Result &result : kernel.results)
    constraints.need(shapeOf(result.value) == shapeOf(kernel.results[0].value) ||
                         (kernel.anchor && kernel.anchor->getNumResults() > 1),
                     "results of one shape");
  if (!constraints || (kernel.anchor && failed(verifyAnchor(kernel))) ||
      (getTies() && failed(verifyTies(kernel, *getTies()))))
    return failure();
  return getSchedule() ? checkSchedule(*this, getScheduleAttr(), getLoc()) : success();
}

} // namespace kiln::exec
