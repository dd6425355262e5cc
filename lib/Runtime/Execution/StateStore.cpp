#include "lib/Runtime/Execution/StateStore.h"

#include "lib/Runtime/Artifact/States.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <unistd.h>

namespace kiln::runtime {

/// `std::random_device` would tie a wheel to glibc 2.36.
static uint64_t unpredictableSeed() {
  uint64_t seed;
  if (getentropy(&seed, sizeof seed) != 0)
    throw Error(Cause::Unsupported, "cannot get a random seed: ", std::strerror(errno));
  return seed;
}

StateStore::StateStore(const Model &model)
    : model(model), states(model.manifest().states.size()),
      keys(drawsRandomNumbers(model.manifest()) ? unpredictableSeed() : 0) {}

void StateStore::beginCall() noexcept {
  discard();
  key = keys.next();
}

const void *StateStore::read(size_t index, int64_t *shape, cuda::Session *gpu) {
  State &state = states[index];
  uint32_t initial = model.manifest().states[index]->initial;
  std::ranges::copy(
      state.isInitial ? model.manifest().weights[initial]->shape : state.current.shape, shape);
  if (isRandomKey(*model.manifest().states[index]))
    return gpu ? gpu->upload(state.next.memoryOnGpu, std::as_bytes(std::span(&key, 1)))
               : std::memcpy(state.next.memory.reserve(sizeof key), &key, sizeof key);
  return state.isInitial ? model.weights()[initial] : state.current.data;
}

const manifest::WeightT &StateStore::initialOf(size_t index) const {
  return *model.manifest().weights[model.manifest().states[index]->initial];
}

size_t StateStore::setNextShape(size_t index, const int64_t *shape) {
  const manifest::StateT &declared = *model.manifest().states[index];
  const manifest::WeightT &initial = initialOf(index);
  Buffer &next = states[index].next;
  next.shape.assign(shape, shape + initial.shape.size());
  std::optional<size_t> bytes = byteSize(initial.dtype, next.shape);
  if (!bytes)
    throw Error(Cause::RunFailed, "state ", quote(declared.name),
                " would have the impossible shape ", formatShape(next.shape));
  return *bytes;
}

void *StateStore::write(size_t index, const int64_t *shape, cuda::Session *gpu, Budget &budget) {
  size_t bytes = setNextShape(index, shape);
  budget.spend(bytes);
  Buffer &next = states[index].next;
  states[index].written = State::Next;
  next.data = gpu ? gpu->reserve(next.memoryOnGpu, bytes) : next.memory.reserve(bytes);
  return next.data;
}

void *StateStore::edit(size_t index, int64_t *shape) {
  State &state = states[index];
  const void *value = read(index, shape, /*gpu=*/nullptr);
  if (state.isInitial) {
    const manifest::WeightT &initial = initialOf(index);
    size_t bytes = *byteSize(initial.dtype, initial.shape);
    state.current.data = std::memcpy(state.current.memory.reserve(bytes), value, bytes);
    state.current.shape = initial.shape;
    state.isInitial = false;
  }
  return state.current.data;
}

void StateStore::keep(size_t index, const int64_t *shape) {
  setNextShape(index, shape);
  states[index].written = State::Current;
}

void *StateStore::extend(const void *memory, size_t used, size_t size) {
  for (State &state : states)
    if (!state.isInitial && state.current.data == memory)
      return state.current.data = state.current.memory.extend(used, size);
  return nullptr;
}

void StateStore::commit() noexcept {
  for (State &state : states) {
    if (state.written == State::Current)
      std::swap(state.current.shape, state.next.shape);
    if (state.written == State::Next) {
      std::swap(state.current, state.next);
      state.isInitial = false;
    }
  }
  discard();
}

void StateStore::discard() noexcept {
  for (State &state : states)
    state.written = State::Neither;
}

void StateStore::reset() noexcept {
  for (State &state : states)
    state.isInitial = true;
}

void StateStore::shrink() noexcept {
  for (size_t index = 0; index < states.size(); ++index) {
    auto &[current, next, isInitial, written] = states[index];
    // Even an empty value keeps its address.
    current.memory.shrink(
        isInitial ? 0 : std::max<size_t>(*byteSize(initialOf(index).dtype, current.shape), 1));
    next.memory.shrink();
  }
}

void StateStore::trimGpu() noexcept {
  for (State &state : states) {
    state.next.memoryOnGpu = {};
    if (state.isInitial)
      state.current.memoryOnGpu = {};
  }
}

} // namespace kiln::runtime
