// The cap on a call's memory.
#pragma once

#include <cstddef>
#include <vector>

namespace kiln::runtime {

/// Counts what a call asks for, not what happens to be at hand, so that earlier calls make no
/// difference. Each `spend` comes before the memory is taken, and throws if that would be too much.
class Budget {
public:
  /// 0 is none.
  void setLimit(size_t bytes) { limit = bytes; }
  void beginCall() {
    spent = scratch = 0;
    slots.clear();
  }

  void spend(size_t bytes) {
    if (limit)
      charge(bytes);
  }
  /// A buffer that is used again and again counts once, at its largest.
  void spendOnScratch(size_t bytes) {
    if (limit)
      grow(scratch, bytes);
  }
  /// The same, for memory that `take` provides.
  template <typename Take>
  void *spendOnSlot(size_t index, size_t bytes, Take take) {
    return limit ? resize(slotAt(index), bytes, take) : take();
  }
  /// The same, for a slot or a state that is now at `memory`, and has `usedBytes` there.
  template <typename Take>
  void *spendOnGrowth(void *memory, size_t usedBytes, size_t bytes, Take take) {
    return limit ? resize(slotWith(memory, usedBytes), bytes, take) : take();
  }

private:
  struct Slot {
    /// A state has none.
    size_t index;
    void *memory = nullptr;
    size_t bytes = 0;
  };

  template <typename Take>
  void *resize(Slot &slot, size_t bytes, Take take) {
    grow(slot.bytes, bytes);
    return slot.memory = take();
  }

  Slot &slotAt(size_t index);
  Slot &slotWith(void *memory, size_t usedBytes);
  void grow(size_t &largest, size_t bytes);
  void charge(size_t bytes);

  size_t limit = 0, spent = 0, scratch = 0;
  std::vector<Slot> slots;
};

} // namespace kiln::runtime
