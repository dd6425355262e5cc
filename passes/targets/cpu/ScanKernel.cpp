// Scans. A task goes along whole lines.

#include "dialects/kiln/Functions.h"
#include "passes/targets/common/Accumulators.h"
#include "passes/targets/cpu/KernelKinds.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// Vectors run across lines, so there are none where the lines are the last dimension.
Candidates scanSchedules(const Kernel &kernel, TargetAttr target) {
  auto op = kernel.anchorAs<ScanOp>();
  bool isLast = static_cast<int64_t>(op.getDim()) == rankOf(op) - 1;
  return vectorSchedules(isLast ? 1 : shapeOf(op).back(), target);
}

void emitScan(Task &task) {
  auto op = task.kernel.anchorAs<ScanOp>();
  Arithmetic &arithmetic = task.arithmetic;
  DType dtype = dtypeOf(op);
  DType running = runningDTypeOf(dtype);
  Shape lines = shapeOf(op);
  Size length = std::exchange(lines[op.getDim()], 1);
  int64_t width = task.lanes();
  // A task takes whole cache lines.
  int64_t chunk = std::max<int64_t>(width, kCacheLineBytes);
  Shape grid = appended(leading(lines), ceilDiv(lines.back(), chunk));
  task.forEach(grid, length * min(lines.back(), chunk), [&](const Index &at) {
    Emitter::Span span(lines.back(), at.back() * chunk,
                       min(lines.back() - at.back() * chunk, chunk));
    task.emitter.vectorLoop(span, width, [&](const Size &last, const Lanes &lanes) {
      Index index = appended(leading(at), last);
      Value start = task.emitter.splat(arithmetic.identity(op.getCombiner(), running), width);
      task.emitter.loop(length, start, [&](const Size &i, ValueRange carried) {
        index[op.getDim()] = i;
        ElementEmitter elements(task, lanes);
        Value term = arithmetic.convert(elements.at(op.getInput(), index), dtype, running);
        Value next = arithmetic.apply(functionOf(op.getCombiner()), running, {carried[0], term});
        elements.storeResults(index, arithmetic.convert(next, running, dtype));
        return Emitter::Values{next};
      });
    });
  });
}

} // namespace

const KernelKind kScan{scanSchedules, emitScan};

} // namespace kiln::cpu
