// The tensors that a context keeps from one call to the next.
#pragma once

#include "lib/Runtime/Base/RandomKeys.h"
#include "lib/Runtime/Cuda/Session.h"
#include "lib/Runtime/Execution/ElasticMemory.h"
#include "lib/Runtime/Execution/Model.h"

namespace kiln::runtime {

/// A call reads the values that it began with. What it writes waits for `commit`, and what it edits
/// is its own to put back.
class StateStore {
public:
  /// `model` must outlive this.
  explicit StateStore(const Model &model);

  size_t size() const { return states.size(); }
  void seed(uint64_t seed) { keys = RandomKeys(seed); }
  /// Forgets what a failed call wrote, and takes the next random key.
  void beginCall() noexcept;

  /// Also writes the sizes to `shape`. With `gpu`, the memory is the device's.
  const void *read(size_t index, int64_t *shape, cuda::Session *gpu);
  void *write(size_t index, const int64_t *shape, cuda::Session *gpu, Budget &budget);
  /// As `read`, but the memory is the store's own. It is the host's.
  void *edit(size_t index, int64_t *shape);
  /// The edited memory is to be the next value.
  void keep(size_t index, const int64_t *shape);
  /// Grows edited memory as `Mapping::extend` does. Null if it is no state's.
  void *extend(const void *memory, size_t used, size_t size);

  void commit() noexcept;
  /// Goes back to the first values. The random keys go on.
  void reset() noexcept;
  /// Between calls, as `ElasticMemory::shrink`. The values stay.
  void shrink() noexcept;
  /// The same for all that is spare on the GPU. No session may exist that has used it.
  void trimGpu() noexcept;

private:
  struct Buffer {
    ElasticMemory memory;
    cuda::Buffer memoryOnGpu;
    /// The start of one of the two.
    void *data = nullptr;
    std::vector<int64_t> shape;
  };
  struct State {
    Buffer current, next;
    /// While this holds, the value is the model's weight, and `current` is spare.
    bool isInitial = true;
    /// Which of the two has the next value. Its shape is always `next`'s.
    enum { Neither, Current, Next } written = Neither;
  };

  const manifest::WeightT &initialOf(size_t index) const;
  /// Gives its bytes.
  size_t setNextShape(size_t index, const int64_t *shape);
  void discard() noexcept;

  const Model &model;
  std::vector<State> states;
  RandomKeys keys;
  uint64_t key = 0;
};

} // namespace kiln::runtime
