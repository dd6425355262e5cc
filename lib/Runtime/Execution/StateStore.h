// The tensors that a context keeps from one call to the next.
#pragma once

#include "lib/Runtime/Base/Mapping.h"
#include "lib/Runtime/Cuda/Session.h"
#include "lib/Runtime/Execution/Model.h"

namespace kiln::runtime {

/// A call reads the values that it began with. What it writes waits for `commit`.
class StateStore {
public:
  /// `model` must outlive this.
  explicit StateStore(const Model &model);

  size_t size() const { return states.size(); }
  /// Also writes the sizes to `shape`.
  const void *read(size_t index, int64_t *shape) const;
  /// With `gpu`, the memory is the device's.
  void *write(size_t index, const int64_t *shape, cuda::Session *gpu);

  void commit() noexcept;
  /// Forgets the writes since the last commit.
  void discard() noexcept;
  /// Goes back to the first values.
  void reset() noexcept;

private:
  struct Buffer {
    Mapping memory;
    cuda::Buffer memoryOnGpu;
    /// The start of one of the two.
    void *data = nullptr;
    std::vector<int64_t> shape;
  };
  struct State {
    Buffer current, next;
    /// While this holds, the value is the model's weight, and `current` is spare.
    bool isInitial = true;
    bool isWritten = false;
  };

  const Model &model;
  std::vector<State> states;
};

} // namespace kiln::runtime
