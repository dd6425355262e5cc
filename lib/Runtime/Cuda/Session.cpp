#include "lib/Runtime/Cuda/Session.h"

#include "lib/Runtime/Base/Error.h"

#include <algorithm>
#include <cstring>

namespace kiln::runtime::cuda {

Session::Session(const Program &program, const manifest::ManifestT &manifest)
    : Session(program, manifest, Device::Scope(program.device)) {}

Session::Session(const Program &program, const manifest::ManifestT &manifest, const Device::Scope &)
    : program(program), manifest(manifest),
      faultMemory(program.device, manifest.sites.size() * sizeof(abi::Fault)), queue(program) {
  program.device.driver.cuMemHostGetDevicePointer(&faultsOnDevice, faultMemory.data(), 0);
  clearCounters();
}

void Session::clearCounters() {
  if (std::ranges::any_of(program.kernels, &Program::Kernel::counts)) {
    static constexpr uint32_t kZeros[abi::kGpuCounters] = {};
    queue.transfer(queue.reserve(counters, sizeof kZeros), addressOf(kZeros), sizeof kZeros);
    queue.finish();
  }
  wasStopped = false;
}

void Session::run(Executor &executor, Invocation invocation, const manifest::MethodT &method,
                  std::span<const Bytes> inputs) {
  Device::Scope scope(program.device);
  queue.requireNoCapture();
  running = &method;
  profile = invocation.profile;
  inputAddresses.clear();
  borrowed.clear();
  outputCopies.clear();
  writtenInputCopies.clear();
  stagedCopies.clear();
  unchecked.clear();
  if (!std::exchange(faultsAreClear, false))
    std::ranges::fill(faults(), abi::Fault{});
  try {
    if (wasStopped)
      clearCounters();
    stagedInputs.reset();
    stagedOutputs.reset();
    for (size_t i = 0; i < inputs.size(); ++i)
      inputAddresses.push_back(placeInput(i, inputs[i]));
    stagedInputs.upload();
    invocation.inputs = inputAddresses.data();
    invocation.gpu = this;
    executor.run(invocation);
    deliverResults(invocation);
    faultsAreClear = true;
  } catch (...) {
    queue.abandon();
    if (invocation.watch.poll()) {
      wasStopped = true;
      invocation.watch.check();
    }
    throw;
  }
}

void *Session::placeInput(size_t index, Bytes input) {
  if (input.empty())
    return reserve(bufferAt(inputMemory, index), 0);
  auto *original = const_cast<std::byte *>(input.data());
  bool isWritten = running->inputs[index]->written;
  Memory memory = program.device.classify(original);
  if (!isWritten && borrow(input, memory))
    return original;
  void *place = nullptr;
  if (auto staged = memory == Memory::Pageable ? stagedInputs.take(input.size()) : std::nullopt) {
    std::memcpy(staged->host, original, input.size());
    place = reinterpret_cast<void *>(staged->device);
  } else {
    place = upload(bufferAt(inputMemory, index), input);
  }
  if (isWritten)
    writtenInputCopies.push_back({original, place, input.size()});
  return place;
}

bool Session::borrow(Bytes tensor, Memory memory) {
  if (memory != Memory::Device || addressOf(tensor.data()) % abi::kGpuAlignment != 0)
    return false;
  borrowed.push_back(tensor);
  return true;
}

bool Session::isBorrowed(const void *pointer) const {
  return std::ranges::any_of(borrowed, [&](Bytes tensor) {
    return addressOf(pointer) - addressOf(tensor.data()) < tensor.size();
  });
}

void Session::deliverResults(const Invocation &invocation) {
  auto transfer = [&](std::span<const Copy> copies) {
    for (const Copy &copy : copies)
      queue.transfer(addressOf(copy.to), addressOf(copy.from), copy.bytes);
  };
  stagedOutputs.download();
  transfer(outputCopies);
  // A call that fails must leave its inputs as they were.
  if (invocation.asksBeforeCommit || (!writtenInputCopies.empty() && !unchecked.empty()))
    settle();
  if (invocation.asksBeforeCommit)
    invocation.watch.checkInterruption();
  transfer(writtenInputCopies);
  settle();
  for (const Copy &copy : stagedCopies)
    std::memcpy(copy.to, copy.from, copy.bytes);
}

Buffer &Session::bufferAt(std::vector<Buffer> &buffers, size_t index) {
  buffers.resize(std::max(buffers.size(), index + 1));
  return buffers[index];
}

void *Session::reserve(Buffer &buffer, size_t bytes) {
  return reinterpret_cast<void *>(queue.reserve(buffer, bytes));
}

void *Session::upload(Buffer &buffer, Bytes bytes) {
  void *place = reserve(buffer, bytes.size());
  queue.transfer(addressOf(place), addressOf(bytes.data()), bytes.size());
  return place;
}

void *Session::extendSlot(void *memory, size_t used, size_t bytes) {
  auto slot = std::ranges::find(slots, addressOf(memory), &Buffer::address);
  if (slot == slots.end())
    throw Error(Cause::RunFailed,
                "internal error: the model's code extended memory that it does not own");
  if (bytes <= slot->size())
    return memory;
  void *moved = reserve(*slot, std::max(bytes, 2 * slot->size()));
  queue.copyOnDevice(addressOf(moved), addressOf(memory), used);
  return moved;
}

void *Session::output(size_t index, const int64_t *shape, void *destination) {
  const manifest::TensorT &tensor = *running->outputs[index];
  size_t bytes = *byteSize(tensor.dtype, {shape, tensor.shape.size()});
  if (bytes == 0)
    return reserve(bufferAt(outputMemory, index), 0);
  Memory memory = program.device.classify(destination);
  if (borrow({static_cast<std::byte *>(destination), bytes}, memory))
    return destination;
  if (auto staged = memory == Memory::Pageable ? stagedOutputs.take(bytes) : std::nullopt) {
    stagedCopies.push_back({destination, staged->host, bytes});
    return reinterpret_cast<void *>(staged->device);
  }
  void *place = reserve(bufferAt(outputMemory, index), bytes);
  outputCopies.push_back({destination, place, bytes});
  return place;
}

std::span<abi::Fault> Session::faults() const {
  return {reinterpret_cast<abi::Fault *>(faultMemory.data()), manifest.sites.size()};
}

Address Session::faultOf(size_t site) {
  if (!manifest.sites[site]->faults.empty() && std::ranges::count(unchecked, site) == 0)
    unchecked.push_back(site);
  return faultsOnDevice + site * sizeof(abi::Fault);
}

void Session::launch(size_t kernel, const void *arguments, int64_t blocks, size_t scratchBytes,
                     size_t site) {
  if (blocks == 0)
    return;
  if (blocks < 0 || blocks > INT32_MAX)
    throw Error(Cause::RunFailed, "kernel ", manifest.sites[site]->kernel, " needs ", blocks,
                " blocks, which is more than a GPU can launch");
  const auto *given = static_cast<const uint64_t *>(arguments);
  words.assign(given, given + program.kernels[kernel].parameters - abi::kAddedGpuParameters);
  if (program.kernels[kernel].counts)
    words.push_back(counters.address());
  else
    words.push_back(scratchBytes ? queue.reserve(scratch, scratchBytes) : 0);
  words.push_back(faultOf(site));
  queue.launch(kernel, unsigned(blocks), words);
  if (!profile.empty()) {
    profile[site].launches += 1;
    profile[site].nanoseconds += queue.finishInNanoseconds();
  }
}

void Session::copy(void *to, const void *from, size_t bytes) {
  // The caller may free its memory at any time, so no graph may keep a copy that names it.
  if (isBorrowed(to) || isBorrowed(from))
    queue.transfer(addressOf(to), addressOf(from), bytes);
  else
    queue.copyOnDevice(addressOf(to), addressOf(from), bytes);
}

void Session::read(void *to, const void *from, size_t bytes) {
  queue.transfer(addressOf(to), addressOf(from), bytes);
  settle();
}

void Session::settle() {
  queue.finish();
  for (size_t site : unchecked)
    if (faults()[site].code)
      reportFault(faults()[site], *manifest.sites[site]);
  unchecked.clear();
}

} // namespace kiln::runtime::cuda
