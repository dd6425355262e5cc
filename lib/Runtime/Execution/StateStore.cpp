#include "lib/Runtime/Execution/StateStore.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"

#include <algorithm>

namespace kiln::runtime {

StateStore::StateStore(const Model &model) : model(model), states(model.manifest().states.size()) {}

const void *StateStore::read(size_t index, int64_t *shape) const {
  const State &state = states[index];
  uint32_t initial = model.manifest().states[index]->initial;
  std::ranges::copy(
      state.isInitial ? model.manifest().weights[initial]->shape : state.current.shape, shape);
  return state.isInitial ? model.weights()[initial] : state.current.data;
}

void *StateStore::write(size_t index, const int64_t *shape, cuda::Session *gpu) {
  const manifest::StateT &declared = *model.manifest().states[index];
  const manifest::WeightT &initial = *model.manifest().weights[declared.initial];
  Buffer &next = states[index].next;
  next.shape.assign(shape, shape + initial.shape.size());
  std::optional<size_t> bytes = byteSize(initial.dtype, next.shape);
  if (!bytes)
    throw Error(Cause::RunFailed, "state ", quote(declared.name),
                " would have the impossible shape ", formatShape(next.shape));
  states[index].isWritten = true;
  next.data = gpu ? gpu->reserve(next.memoryOnGpu, *bytes) : next.memory.reserve(*bytes);
  return next.data;
}

void StateStore::commit() noexcept {
  for (State &state : states)
    if (std::exchange(state.isWritten, false)) {
      std::swap(state.current, state.next);
      state.isInitial = false;
    }
}

void StateStore::discard() noexcept {
  for (State &state : states)
    state.isWritten = false;
}

void StateStore::reset() noexcept {
  for (State &state : states)
    state.isInitial = true;
}

} // namespace kiln::runtime
