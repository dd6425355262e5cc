#include "lib/Runtime/Cuda/Session.h"

#include "lib/Runtime/Base/Error.h"

#include <algorithm>

namespace kiln::runtime::cuda {

Session::Session(const Program &program, const manifest::ManifestT &manifest)
    : program(program), manifest(manifest), faults(manifest.sites.size()) {
  Device::Scope scope(program.device);
  queue.emplace(program);
  faultMemory = Buffer(program.device, std::span(faults).size_bytes());
}

void Session::run(Executor &executor, Invocation invocation, const manifest::MethodT &method,
                  std::span<const Bytes> inputs) {
  Device::Scope scope(program.device);
  running = &method;
  profile = invocation.profile;
  inputAddresses.clear();
  results.clear();
  unchecked.clear();
  try {
    if (!std::exchange(faultsAreClear, false))
      queue->clear(faultMemory.address(), faultMemory.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      void *memory =
          inputAddresses.emplace_back(reserve(bufferAt(inputMemory, i), inputs[i].size()));
      queue->transfer(addressOf(memory), addressOf(inputs[i].data()), inputs[i].size());
    }
    invocation.inputs = inputAddresses.data();
    invocation.gpu = this;
    executor.run(invocation);

    // A call that fails must leave its inputs as they were.
    for (size_t i = 0; i < inputs.size(); ++i)
      if (method.inputs[i]->written) {
        if (!unchecked.empty())
          settle();
        results.push_back(
            {addressOf(inputs[i].data()), addressOf(inputAddresses[i]), inputs[i].size()});
      }
    for (const Transfer &result : results)
      queue->transfer(result.to, result.from, result.bytes);
    settle();
    faultsAreClear = true;
  } catch (...) {
    queue->abandon();
    throw;
  }
}

Buffer &Session::bufferAt(std::vector<Buffer> &buffers, size_t index) {
  buffers.resize(std::max(buffers.size(), index + 1));
  return buffers[index];
}

void *Session::reserve(Buffer &buffer, size_t bytes) {
  return reinterpret_cast<void *>(queue->reserve(buffer, bytes));
}

void *Session::output(size_t index, const int64_t *shape, void *destination) {
  const manifest::TensorT &tensor = *running->outputs[index];
  size_t bytes = *byteSize(tensor.dtype, {shape, tensor.shape.size()});
  void *memory = reserve(bufferAt(outputMemory, index), bytes);
  results.push_back({addressOf(destination), addressOf(memory), bytes});
  return memory;
}

Address Session::faultOf(size_t site) {
  if (!manifest.sites[site]->faults.empty() && std::ranges::count(unchecked, site) == 0)
    unchecked.push_back(site);
  return faultMemory.address() + site * sizeof(abi::Fault);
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
  words.push_back(scratchBytes ? queue->reserve(scratch, scratchBytes) : 0);
  words.push_back(faultOf(site));
  queue->launch(kernel, unsigned(blocks), words);
  if (!profile.empty()) {
    profile[site].launches += 1;
    profile[site].nanoseconds += queue->finishInNanoseconds();
  }
}

void Session::copy(void *to, const void *from, size_t bytes) {
  queue->copyOnDevice(addressOf(to), addressOf(from), bytes);
}

void Session::read(void *to, const void *from, size_t bytes) {
  queue->transfer(addressOf(to), addressOf(from), bytes);
  settle();
}

void Session::settle() {
  if (!unchecked.empty())
    queue->transfer(addressOf(faults.data()), faultMemory.address(), faultMemory.size());
  queue->finish();
  for (size_t site : unchecked)
    if (faults[site].code)
      reportFault(faults[site], *manifest.sites[site]);
  unchecked.clear();
}

} // namespace kiln::runtime::cuda
