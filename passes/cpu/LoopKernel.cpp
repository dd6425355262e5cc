// Kernels of inlinable ops alone.

#include "passes/cpu/Schedule.h"
#include "passes/kernels/Passes.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// How many of the last dimensions to treat as one: as many as can be without more gathers, so
/// that short rows still fill vectors.
size_t countMergedDims(const Task &task, Value value) {
  Shape shape = shapeOf(value);
  size_t best = 0;
  int64_t fewest = INT64_MAX;
  for (size_t count = 1; count <= shape.size(); ++count) {
    ArrayRef<Size> inner = ArrayRef(shape).take_back(count);
    Size position = Size::index("#position", product(inner));
    if (position.isConstant())
      continue;
    Index index = appended(symbolicIndex("#", leading(shape, count)), delinearize(position, inner));
    int64_t gathers = task.countGathers(value, index, position);
    // Merging a dimension that needs a gather anyway would only add divisions.
    if (gathers < fewest || gathers == 0) {
      fewest = gathers;
      best = count;
    }
    if (gathers > 0)
      break;
  }
  return best;
}

void forEachVector(Task &task, Value value, function_ref<void(const Index &, const Lanes &)> body) {
  Shape shape = shapeOf(value);
  size_t merged = countMergedDims(task, value);
  Shape inner(ArrayRef(shape).take_back(merged));
  Size length = product(inner);
  Shape grid = appended(leading(shape, merged), ceilDiv(length, kTaskWork));
  task.forEach(grid, min(length, kTaskWork), [&](const Index &piece) {
    Size start = piece.back() * kTaskWork;
    Emitter::Span span(length, start, min(length - start, kTaskWork));
    task.emitter.vectorLoop(span, task.widthFor(length), [&](const Size &i, const Lanes &lanes) {
      body(appended(leading(piece), delinearize(i, inner)), lanes);
    });
  });
}

void emitInsertion(Task &task, InsertOp op) {
  forEachVector(task, op.getUpdate(), [&](const Index &index, const Lanes &lanes) {
    Evaluator(task, lanes).applyUpdate(op, index);
  });
}

} // namespace

void emitLoops(Task &task) {
  if (task.kernel.function->hasAttr(plan::kInPlace))
    return emitInsertion(task, task.kernel.value.getDefiningOp<InsertOp>());
  forEachVector(task, task.kernel.value, [&](const Index &index, const Lanes &lanes) {
    Evaluator(task, lanes).storeResult(index);
  });
}

} // namespace kiln::cpu
