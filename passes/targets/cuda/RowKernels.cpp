// Softmax and normalisation. A group of threads takes a row, and combines by warp shuffles.

#include "passes/targets/common/RowArithmetic.h"
#include "passes/targets/cuda/KernelKinds.h"
#include "passes/targets/cuda/Row.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// The elements that a thread takes of a long row.
constexpr int64_t kUsualElements = 16;

Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  Value input = kernel.anchor->getOperand(0);
  Size length = shapeOf(input).back();
  int64_t lanes = std::max(widthDividing(length, widened(dtypeOf(input))),
                           widthDividing(length, dtypeOf(kernel.results[0].value)));
  int64_t vectors = std::max<int64_t>(floorDiv(length, lanes).estimate(), 1);
  int64_t perThread = std::min(kUsualElements / lanes, Row::kMostVectors);
  int64_t wanted = std::max<int64_t>(std::min(vectors, kWarpSize), vectors / perThread);
  return rowSchedules(product(leading(shapeOf(input))), lanes,
                      std::min<int64_t>(llvm::PowerOf2Ceil(wanted), kMostThreads),
                      {4, kWarpSize, 4 * kWarpSize}, target);
}

void emit(ThreadBlock &block) {
  Value input = block.kernel.anchor->getOperand(0);
  auto schedule = block.kernel.scheduleAs<RowsAttr>();
  Group group(block, leading(shapeOf(input)), schedule);
  block.count *= less(0, shapeOf(input).back());
  Row row(group, input, schedule.getLanes());
  rows::transform(row, block.kernel.anchor);
  block.emitter.when(group.isActive, [&] { row.storeResults(); });
}

} // namespace

const KernelKind kRows{listSchedules, oneStep<emit>};

} // namespace kiln::cuda
