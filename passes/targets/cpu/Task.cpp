#include "passes/targets/cpu/Task.h"

using namespace mlir;

namespace kiln::cpu {

Index Task::spreadOver(const Shape &grid) {
  count = product(grid);
  return emitter.nameEach(delinearize(emitter.define(number, count), grid), grid);
}

void Task::forEach(const Shape &shape, const Size &work, function_ref<void(const Index &)> body) {
  if (band)
    return emitter.loop(band->count, [&](const Size &i) {
      body(emitter.nameEach(delinearize(emitter.name(band->first + i, product(shape)), shape),
                            shape));
    });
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

} // namespace kiln::cpu
