#include "passes/targets/cpu/KernelKinds.h"

using namespace mlir;

namespace kiln::cpu {

static constexpr KernelKind kEmpty{
    [](const Kernel &, TargetAttr target) { return vectorSchedules(0, target); },
    [](Task &task) { task.count = 0; }};

const KernelKind *kindOf(const Kernel &kernel) {
  static const llvm::StringMap<const KernelKind *> byAnchor = {
      {exec::RowMatmulOp::getOperationName(), &kMatmul},
      {AttentionOp::getOperationName(), &kAttention},
      {AttendInPartsOp::getOperationName(), &kAttendInParts},
      {JoinPartsOp::getOperationName(), &kJoinParts},
      {ReduceOp::getOperationName(), &kReduce},
      {SoftmaxOp::getOperationName(), &kRows},
      {NormalizeOp::getOperationName(), &kRows},
      {QuantizeRowsOp::getOperationName(), &kQuantizeRows},
      {ScanOp::getOperationName(), &kScan},
      {ArgsortOp::getOperationName(), &kSort},
      {SelectOp::getOperationName(), &kSelect},
      {ScatterOp::getOperationName(), &kScatter},
      {ToWinogradOp::getOperationName(), &kToWinograd},
      {FromWinogradOp::getOperationName(), &kFromWinograd},
  };
  if (kernel.isEmpty())
    return &kEmpty;
  return kernel.anchor ? byAnchor.lookup(kernel.anchor->getName().getStringRef()) : &kLoops;
}

int64_t lanesFor(const Size &extent, TargetAttr target) {
  int64_t widest = target.lanes(DType::F32);
  int64_t most = std::min(extent.upperBound().value_or(widest), widest);
  return most < 4 ? 1 : static_cast<int64_t>(llvm::PowerOf2Ceil(most));
}

Candidates vectorSchedules(const Size &extent, TargetAttr target) {
  Candidates candidates;
  for (int64_t lanes : {lanesFor(extent, target), int64_t{1}})
    candidates.push_back({VectorsAttr::get(target.getContext(), lanes), priceOf(1.0 / lanes)});
  return candidates;
}

Candidates lastDimensionSchedules(const Kernel &kernel, TargetAttr target) {
  Shape shape = shapeOf(kernel.anchor->getResult(0));
  return vectorSchedules(shape.empty() ? 1 : shape.back(), target);
}

} // namespace kiln::cpu
