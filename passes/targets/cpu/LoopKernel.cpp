// Kernels of inlinable ops alone.

#include "passes/targets/cpu/KernelKinds.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// Treating the last dimensions as one lets short rows fill vectors, unless it takes gathers.
double price(const Kernel &kernel, size_t merged, int64_t lanes) {
  constexpr double kGatherTime = 4;
  Shape shape = kernel.shape();
  ArrayRef<Size> inner = ArrayRef(shape).take_back(merged);
  Size position = Size::index("#position", product(inner));
  Index index = appended(symbolicIndex("#", leading(shape, merged)), delinearize(position, inner));
  int64_t gathers = countGathers(kernel.computed(), index, position, std::max<int64_t>(lanes, 2));
  // Merging a dimension that needs a gather anyway only adds divisions.
  auto dims = static_cast<double>(merged);
  return gathers == 0 ? 1 / dims : kGatherTime * (static_cast<double>(gathers) + dims);
}

Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  Shape shape = kernel.shape();
  Candidates candidates;
  for (size_t merged = 1; merged <= shape.size(); ++merged) {
    if (shape.end()[-static_cast<int64_t>(merged)] == 1)
      continue;
    int64_t lanes = lanesFor(product(ArrayRef(shape).take_back(merged)), target);
    candidates.push_back({LoopsAttr::get(target.getContext(), merged, lanes),
                          [=, &kernel] { return price(kernel, merged, lanes); }});
  }
  // Finding each element's index alone is the last resort.
  candidates.push_back({LoopsAttr::get(target.getContext(), 0, 1), priceOf(INFINITY)});
  return candidates;
}

void emit(Task &task) {
  auto schedule = task.kernel.scheduleAs<LoopsAttr>();
  Shape shape = task.kernel.shape();
  Shape inner(ArrayRef(shape).take_back(schedule.getMerged()));
  Size length = product(inner);
  Shape grid = appended(leading(shape, inner.size()), ceilDiv(length, kTaskWork));
  task.forEach(grid, min(length, kTaskWork), [&](const Index &piece) {
    Size start = piece.back() * kTaskWork;
    Emitter::Span span(length, start, min(length - start, kTaskWork));
    task.emitter.vectorLoop(span, schedule.getLanes(), [&](const Size &i, const Lanes &lanes) {
      ElementEmitter(task, lanes).storeResults(appended(leading(piece), delinearize(i, inner)));
    });
  });
}

} // namespace

const KernelKind kLoops{listSchedules, emit};

} // namespace kiln::cpu
