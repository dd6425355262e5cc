#include "passes/targets/cuda/JoinedRows.h"

#include "passes/targets/common/RowArithmetic.h"
#include "passes/targets/cuda/Row.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// A warp takes a row, and a joined kernel has the parameters of two.
constexpr int64_t kLongestRow = 2048;
constexpr size_t kMostOperands = 64;

/// Whether each row of the kernel's results needs only the same row of `argument`.
bool readsOnlyOwnRow(const Kernel &kernel, BlockArgument argument) {
  SetVector<Value> values;
  values.insert(argument);
  auto isReturn = llvm::IsaPred<exec::ReturnOp>;
  for (size_t next = 0; next < values.size(); ++next)
    for (Operation *user : values[next].getUsers())
      if (user->hasTrait<trait::Elementwise>() || isa<ReshapeOp>(user) || user == kernel.anchor)
        values.insert(user->getResult(0));
      else if (!isReturn(user) &&
               !(isa<PermuteOp>(user) && llvm::all_of(user->getUsers(), isReturn)))
        return false;
  return true;
}

} // namespace

std::optional<JoinedSteps> joinRows(const Kernel &matmul, const Kernel &follower,
                                    ArrayRef<unsigned> fed) {
  if (kindOf(matmul) != &kMatmul || kindOf(follower) != &kRows || fed.empty())
    return std::nullopt;
  exec::KernelOp first = matmul.op, second = follower.op;
  Shape rows = matmul.shape(), followers = follower.shape();
  auto isInOrder = [](const Kernel::Result &result) { return llvm::is_sorted(result.layout); };
  auto isByRow = [&](unsigned i) { return readsOnlyOwnRow(follower, second.getArgument(i)); };
  if (rows.back() != followers.back() || product(rows) != product(followers) ||
      rows.back().constant().value_or(INT64_MAX) > kLongestRow ||
      first.getNumArguments() + second.getNumArguments() > kMostOperands ||
      !llvm::all_of(matmul.results, isInOrder) || !llvm::all_of(fed, isByRow))
    return std::nullopt;
  return joinedStepsOf(matmul);
}

void transformRows(ThreadBlock &block, const Size &first, int64_t count, const Size &end) {
  ThreadBlock &follower = *block.follower;
  follower.thread = block.thread;
  Value input = follower.kernel.anchor->getOperand(0);
  Shape shape = leading(shapeOf(input));
  Size warp = floorDiv(block.thread, kWarpSize);
  int64_t warps = block.threads / kWarpSize;
  block.emitter.loop(ceilDiv(min(end - first, count) - warp, warps), [&](const Size &turn) {
    Size number = block.emitter.name(first + turn * warps + warp, product(shape));
    Group group(follower, kWarpSize, delinearize(number, shape));
    Row row(group, input, follower.kernel.scheduleAs<RowsAttr>().getLanes());
    rows::transform(row, follower.kernel.anchor);
    row.storeResults();
  });
}

} // namespace kiln::cuda
