#include "dialects/exec/Kernel.h"

#include "dialects/exec/Lifetimes.h"
#include "dialects/kiln/Indexing.h"

using namespace mlir;

namespace kiln::exec {

Kernel::Kernel(KernelOp op) : op(op) {
  for (Operation &each : op.front())
    if (each.hasTrait<trait::Anchor>())
      stagedNorm = dyn_cast_if_present<NormalizeOp>(std::exchange(anchor, &each));
  for (Value value : op.front().getTerminator()->getOperands()) {
    // A lone copy runs in the order of its result, so that its stores are contiguous.
    auto permute = value.getDefiningOp<PermuteOp>();
    if (permute && (anchor || op.getNumResults() > 1))
      results.push_back({permute.getInput(), llvm::to_vector(permute.getOrder())});
    else
      results.push_back({value, llvm::to_vector(llvm::seq(rankOf(value)))});
  }
}

Size Kernel::Result::offsetOf(ArrayRef<Size> index) const {
  auto inLayout = [&](ArrayRef<Size> sizes) {
    return llvm::map_to_vector(layout, [&](int64_t dim) { return sizes[dim]; });
  };
  return linearize(inLayout(index), inLayout(shapeOf(value)));
}

InsertOp Kernel::insertion() const {
  return isTied() ? results[0].value.getDefiningOp<InsertOp>() : nullptr;
}

SmallVector<Value> Kernel::computed() const {
  if (InsertOp insert = insertion())
    return {insert.getUpdate()};
  return llvm::map_to_vector(results, [](const Result &result) { return result.value; });
}

Shape Kernel::shape() const { return results.empty() ? Shape{0} : shapeOf(computed().front()); }

int64_t Kernel::faultCode(Operation *faulty) const {
  return 1 + std::count_if(faulty->getBlock()->begin(), faulty->getIterator(),
                           [](Operation &earlier) { return !faultMessage(&earlier).empty(); });
}

Size Kernel::flops() const { return anchor ? contractionFlops(anchor) : 0; }

Size Kernel::bytes() const {
  Size total;
  for (Value value : computed())
    total += bytesOf(value.getType());
  for (Value argument : KernelOp(op).getArguments()) {
    // A gather or a slice reads only a part.
    Size elements = product(shapeOf(argument));
    for (Value part = argument; part.hasOneUse();) {
      auto user = dyn_cast<TensorOpInterface>(*part.user_begin());
      if (!user || !(isa<ViewOpInterface>(*user) || user.seldomReads(*part.use_begin())))
        break;
      part = user->getResult(0);
      elements = min(elements, product(shapeOf(part)));
    }
    total += elements * byteWidth(dtypeOf(argument));
  }
  return total;
}

Link::Link(DispatchOp before, DispatchOp after, SymbolTable &symbols)
    : first(symbols.lookup<KernelOp>(before.getKernel())),
      next(symbols.lookup<KernelOp>(after.getKernel())) {
  for (auto [number, input] : llvm::enumerate(after.getInputs()))
    if (skipReshapes(input).getDefiningOp() == before)
      fed.push_back(number);
  SmallVector<Operation *> users(before->getUsers());
  while (!users.empty())
    if (Operation *user = users.pop_back_val(); isa<ReshapeOp>(user))
      llvm::append_range(users, user->getUsers());
    else
      isPrivate &= user == after;
}

bool hasRowsOf(NormalizeOp norm, OpOperand &staged) {
  auto matmul = dyn_cast<RowMatmulOp>(staged.getOwner());
  return matmul && shapeOf(norm).back() == shapeOf(matmul.getRhs()).back();
}

static UnpackOp unpackingIn(const Kernel &kernel) {
  auto matmul = dyn_cast_if_present<RowMatmulOp>(kernel.anchor);
  return matmul ? matmul.storedRhs().get().getDefiningOp<UnpackOp>() : nullptr;
}

static Candidates legalSchedules(const Kernel &kernel) {
  Target target = targetOf(kernel.op);
  Candidates candidates = target ? target.schedules(kernel) : Candidates();
  if (UnpackOp unpack = unpackingIn(kernel))
    llvm::erase_if(candidates, [&](const Candidate &candidate) {
      return target.packing(candidate.schedule) != unpack.getPacking();
    });
  return candidates;
}

SmallVector<Attribute> rankSchedules(KernelOp op) {
  Kernel kernel(op);
  Candidates candidates = legalSchedules(kernel);
  std::multimap<double, Attribute> priced;
  for (const Candidate &candidate : candidates)
    priced.emplace(candidates.size() > 1 ? candidate.price() : 0, candidate.schedule);
  return SetVector<Attribute>(llvm::from_range, llvm::make_second_range(priced)).takeVector();
}

LogicalResult checkSchedule(KernelOp op, Attribute schedule, Location location) {
  constexpr size_t kMostShown = 4;
  Kernel kernel(op);
  if (llvm::any_of(legalSchedules(kernel), [&](auto &each) { return each.schedule == schedule; }))
    return success();
  InFlightDiagnostic error = emitError(location) << "kernel '" << op.getName()
                                                 << "' cannot have the schedule " << schedule;
  SmallVector<Attribute> legal = rankSchedules(op);
  for (Attribute each : ArrayRef(legal).take_front(kMostShown))
    error.attachNote() << "it can have " << each;
  if (legal.size() > kMostShown)
    error.attachNote() << "--save-schedules lists all " << legal.size();
  if (!targetOf(op))
    error.attachNote() << "the module has no " << kTarget;
  return error;
}

PackingAttr missingPacking(KernelOp op) {
  return unpackingIn(Kernel(op)) ? nullptr : targetOf(op).packing(op.getScheduleAttr());
}

} // namespace kiln::exec
