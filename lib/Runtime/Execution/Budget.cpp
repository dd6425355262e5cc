#include "lib/Runtime/Execution/Budget.h"

#include "lib/Runtime/Base/Error.h"

#include <algorithm>
#include <cstdint>

namespace kiln::runtime {

Budget::Slot &Budget::slotAt(size_t index) {
  auto found = std::ranges::find(slots, index, &Slot::index);
  return found != slots.end() ? *found : slots.emplace_back(Slot{index});
}

Budget::Slot &Budget::slotWith(void *memory, size_t usedBytes) {
  auto found = std::ranges::find(slots, memory, &Slot::memory);
  return found != slots.end() ? *found : slots.emplace_back(Slot{SIZE_MAX, memory, usedBytes});
}

void Budget::grow(size_t &largest, size_t bytes) {
  if (bytes <= largest)
    return;
  charge(bytes - largest);
  largest = bytes;
}

void Budget::charge(size_t bytes) {
  if (bytes > limit - spent)
    throw Error(Cause::OutOfMemory, "the call needs at least ",
                spent + std::min(bytes, SIZE_MAX - spent),
                " bytes of memory, and its memory limit is ", limit);
  spent += bytes;
}

} // namespace kiln::runtime
