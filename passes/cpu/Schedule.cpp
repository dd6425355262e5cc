#include "passes/cpu/Schedule.h"

using namespace mlir;

namespace kiln::cpu {

Index Task::spreadOver(const Shape &grid) {
  count = product(grid);
  return emitter.nameEach(delinearize(emitter.define(number, count), grid), grid);
}

void Task::forEach(const Shape &shape, const Size &work, function_ref<void(const Index &)> body) {
  // An inner loop spares most elements the divisions that find their index.
  int64_t last = std::ssize(shape) - 1;
  while (last >= 0 && shape[last] == 1)
    --last;
  if (last >= 0 && (shape[last] * work).constant().value_or(INT64_MAX) <= kTaskWork) {
    Shape outer = shape;
    Size extent = std::exchange(outer[last], 1);
    if (product(outer) != 1 && extent != 0)
      return forEachDivided(outer, work * extent, [&](Index index) {
        emitter.loop(extent, [&](const Size &i) {
          index[last] = i;
          body(index);
        });
      });
  }
  forEachDivided(shape, work, body);
}

void Task::forEachDivided(const Shape &shape, const Size &work,
                          function_ref<void(const Index &)> body) {
  Size total = product(shape);
  Size perTask = max(floorDiv(kTaskWork, max(work, 1)), 1);
  Size first = spreadOver({ceilDiv(total, perTask)})[0] * perTask;
  emitter.loop(min(perTask, total - first),
               [&](const Size &i) { body(delinearize(emitter.name(first + i, total), shape)); });
}

Value Task::allocate(const Size &bytes) {
  Value memory = emitter.advance(scratch, scratchBytes);
  scratchBytes += ceilDiv(bytes, kCacheLineBytes) * kCacheLineBytes;
  return memory;
}

int64_t Task::widthFor(const Size &extent) const {
  int64_t widest = target.lanes(DType::F32);
  int64_t most = std::min(extent.upperBound().value_or(widest), widest);
  return most < 4 ? 1 : static_cast<int64_t>(llvm::PowerOf2Ceil(most));
}

int64_t Task::countGathers(Value value, const Index &index, const Size &position) const {
  if (position.isConstant())
    return 0;
  const Size &extent = *position.asAtom()->extent;
  return kiln::countGathers(value, index, position, std::max<int64_t>(widthFor(extent), 2));
}

} // namespace kiln::cpu
