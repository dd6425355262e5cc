#include "lib/Runtime/Execution/Context.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/Execution/Housekeeper.h"

#include <algorithm>
#include <mutex>

namespace kiln::runtime {

/// A GPU copies an output of such a size straight to pinned memory. Smaller ones share one copy.
static constexpr size_t kFewestPinnedBytes = size_t{64} << 10, kMostPinnedBytes = size_t{32} << 20;

/// Saving more in every call would cost what writing in place gains.
static constexpr size_t kMostSavedBytes = size_t{64} << 10;

/// A CPU's code ends by writing to inputs without saving them, so only this lets a call be undone
/// after it. False if they are too large.
static bool saveWrittenInputs(const manifest::MethodT &method, std::span<const Bytes> inputs,
                              Journal &journal) {
  size_t total = 0;
  for (size_t i = 0; i < inputs.size(); ++i)
    total += method.inputs[i]->written ? inputs[i].size() : 0;
  if (total > kMostSavedBytes)
    return false;
  static constexpr int64_t kFromStart[] = {0};
  Budget unlimited;
  try {
    for (size_t i = 0; i < inputs.size(); ++i)
      if (Bytes input = inputs[i]; method.inputs[i]->written && !input.empty())
        journal.preserve({const_cast<std::byte *>(input.data()), input.size()}, kFromStart,
                         input.size(), 1, unlimited);
  } catch (...) {
    journal.clear();
    throw;
  }
  return true;
}

Context::Context(Model loaded, int threads)
    : model(std::move(loaded)), executor(threads), sites(manifest().sites.size()) {
  if (!model.artifact().hasWeights())
    throw Error(Cause::InvalidArgument,
                "the artifact was saved without its weights; bind a state_dict before running it");
  for (const auto &method : manifest().methods)
    storage.resize(std::max(storage.size(), method->outputs.size()));
  outputs.resize(storage.size());
  if (model.gpu())
    gpu.emplace(*model.gpu(), manifest());
  housekeeper::add(*this);
}

Context::~Context() { housekeeper::remove(*this); }

std::span<const kiln_tensor> Context::run(size_t method, std::span<const kiln_tensor> inputs) {
  if (method >= manifest().methods.size())
    throw Error(Cause::InvalidArgument, "the model has no method number ", method);
  Watch::Call call(watched);
  housekeeper::wake();
  running = manifest().methods[method].get();
  checked.assign(*running, inputs);
  // A call on a GPU mostly waits.
  if (!model.gpu())
    call.takeCore(threads());
  forgetOutputs();
  try {
    execute(method);
  } catch (...) {
    forgetOutputs();
    shrinkIfDue();
    throw;
  }
  shrinkIfDue();
  return std::span(outputs).first(running->outputs.size());
}

void Context::execute(size_t method) {
  states.beginCall();
  budget.beginCall();
  watched.check();
  WorkspaceLoan workspace(lastWorkspace);
  bool asksBeforeCommit =
      watched.hasInterruption() && hasEffects() &&
      (model.gpu() || saveWrittenInputs(*running, checked.memory(), (*workspace).journal));
  Invocation invocation{.manifest = manifest(),
                        .entry = model.entry(method),
                        .inputs = checked.addresses(),
                        .weights = model.weights(),
                        .sizes = checked.sizes(),
                        .outputCount = running->outputs.size(),
                        .outputs = *this,
                        .workspace = *workspace,
                        .budget = budget,
                        .watch = watched,
                        .profile = profiling ? sites : std::span<SiteProfile>(),
                        .states = &states,
                        .externalKernels = model.externalKernels(),
                        .asksBeforeCommit = asksBeforeCommit};
  if (model.gpu()) {
    if (!gpu)
      gpu.emplace(*model.gpu(), manifest());
    gpu->setStream(stream);
    gpu->run(executor, invocation, *running, checked.memory());
  } else {
    executor.run(invocation);
  }
  states.commit();
}

bool Context::hasEffects() const {
  return states.size() > 0 ||
         std::ranges::any_of(running->inputs, [](const auto &input) { return input->written; });
}

void Context::forgetOutputs() noexcept {
  for (OutputStorage &output : storage)
    output.live = {};
}

size_t Context::bytesInUse(Bytes memory, const OutputStorage &output) const {
  // An earlier result that was an input stays too, so that a call which failed can be made again.
  if (checked.overlap(memory))
    return memory.size();
  return output.live.data() == memory.data() ? output.live.size() : 0;
}

void Context::resetState() {
  std::lock_guard lock(watched);
  states.reset();
}

void Context::trim() noexcept {
  if (std::unique_lock lock(watched, std::try_to_lock); lock) {
    gpu.reset();
    states.trimGpu();
    for (OutputStorage &output : storage)
      for (cuda::PinnedBuffer *pinned : {&output.memory.pinned, &output.spare.pinned})
        if (bytesInUse({pinned->data(), pinned->size()}, output) == 0)
          *pinned = {};
  }
  housekeeper::trim();
}

void Context::shrinkWhenIdle() noexcept {
  isDueToShrink = true;
  if (std::unique_lock lock(watched, std::try_to_lock); lock)
    shrinkIfDue();
}

void Context::shrinkIfDue() noexcept {
  if (!isDueToShrink.load(std::memory_order_relaxed) || !isDueToShrink.exchange(false))
    return;
  lastWorkspace = nullptr;
  states.shrink();
  for (OutputStorage &output : storage)
    for (ElasticMemory *memory : {&output.memory.pageable, &output.spare.pageable})
      memory->shrink(bytesInUse(memory->bytes(), output));
}

void Context::setProfiling(bool enabled) {
  profiling = enabled;
  if (enabled)
    std::ranges::fill(sites, SiteProfile());
}

void *Context::allocateOutput(size_t index, const int64_t *sizes) {
  const manifest::TensorT &output = *running->outputs[index];
  std::vector<int64_t> &shape = storage[index].shape;
  shape.assign(sizes, sizes + output.shape.size());
  std::optional<size_t> bytes = byteSize(output.dtype, shape);
  if (!bytes)
    throw Error(Cause::RunFailed, "output ", quote(output.name),
                " would have the impossible shape ", formatShape(shape));
  budget.spend(*bytes);
  outputs[index] = {nullptr, shape.data(), int32_t(shape.size()), kiln_dtype(output.dtype)};
  return outputs[index].data = memoryFor(index, std::max<size_t>(*bytes, 1));
}

void *Context::ownMemoryFor(size_t index, size_t bytes) {
  auto &[shape, memory, spare, live] = storage[index];
  if (checked.overlap(memory.pageable.bytes()) ||
      checked.overlap({memory.pinned.data(), memory.pinned.size()}))
    std::swap(memory, spare);
  if (!gpu || bytes < kFewestPinnedBytes || bytes > kMostPinnedBytes)
    return memory.pageable.reserve(bytes);
  if (bytes > memory.pinned.size())
    memory.pinned = {model.gpu()->device, cuda::grownSize(memory.pinned.size(), bytes)};
  return memory.pinned.data();
}

void *Context::memoryFor(size_t index, size_t bytes) {
  if (!allocator) {
    void *own = ownMemoryFor(index, bytes);
    storage[index].live = {static_cast<std::byte *>(own), bytes};
    return own;
  }
  const manifest::TensorT &output = *running->outputs[index];
  void *data = allocator(allocatorUser, index, bytes);
  if (!data)
    throw Error(Cause::OutOfMemory, "cannot allocate ", bytes, " bytes for ", quote(output.name));
  if (reinterpret_cast<uintptr_t>(data) % dtypeSize(output.dtype) ||
      checked.overlap({static_cast<std::byte *>(data), bytes}))
    throw Error(Cause::InvalidArgument, "the memory for ", quote(output.name),
                " is misaligned, or overlaps an input");
  return data;
}

} // namespace kiln::runtime
