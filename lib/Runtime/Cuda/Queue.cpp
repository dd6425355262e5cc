#include "lib/Runtime/Cuda/Queue.h"

#include "lib/Runtime/Base/Error.h"

namespace kiln::runtime::cuda {

/// Bounds the memory that a long loop takes.
static constexpr size_t kMostInBatch = 4096;
/// Bounds what a stopped call must wait for.
static constexpr size_t kMostFullBatches = 4;

/// A blocking stream waits for the default stream, on which a caller's device inputs may be made.
Queue::Queue(const Program &program)
    : program(program), device(program.device), driver(device.driver),
      ownStream(device.make(driver.cuStreamCreate, driver.cuStreamDestroy, kBlockingStream)) {}

void Queue::requireNoCapture() const {
  int status = kNotCapturing;
  if (stream != ownStream.get())
    driver.cuStreamIsCapturing(stream, &status);
  if (status != kNotCapturing)
    throw Error(Cause::InvalidArgument, "a model cannot be called while its stream is captured: ",
                "a call waits for the GPU, and makes CUDA graphs of its own");
}

void Queue::launch(size_t kernel, unsigned blocks, std::span<const uint64_t> arguments) {
  batch.addLaunch(program.kernels[kernel], blocks, arguments);
  submitIfFull();
}

void Queue::copyOnDevice(Address to, Address from, size_t bytes) {
  if (to == from || bytes == 0)
    return;
  batch.addCopy(to, from, bytes);
  submitIfFull();
}

void Queue::transfer(Address to, Address from, size_t bytes) {
  if (to == from || bytes == 0)
    return;
  submit();
  driver.cuMemcpyAsync(to, from, bytes, stream);
}

void Queue::finish() {
  submit();
  driver.cuStreamSynchronize(stream);
  freeRetired();
}

void Queue::freeRetired() noexcept {
  if (!retired.empty())
    graphs.distrustCopies();
  retired.clear();
}

void Queue::abandon() noexcept {
  batch.clear();
  driver.cuStreamSynchronize.attempt(stream);
  freeRetired();
}

Address Queue::reserve(Buffer &buffer, size_t bytes) {
  if (buffer.address() && bytes <= buffer.size())
    return buffer.address();
  size_t size = grownSize(buffer.size(), bytes);
  if (buffer.address())
    retire(std::exchange(buffer, {}));
  buffer = Buffer(device, size);
  return buffer.address();
}

int64_t Queue::finishInNanoseconds() {
  Device::Owned start = device.make(driver.cuEventCreate, driver.cuEventDestroy, 0u);
  Device::Owned end = device.make(driver.cuEventCreate, driver.cuEventDestroy, 0u);
  driver.cuEventRecord(start.get(), stream);
  submit();
  driver.cuEventRecord(end.get(), stream);
  finish();
  float milliseconds = 0;
  driver.cuEventElapsedTime(&milliseconds, start.get(), end.get());
  return int64_t(double(milliseconds) * 1e6);
}

void Queue::submitIfFull() {
  if (batch.size() < kMostInBatch)
    return;
  if (++fullBatches % kMostFullBatches == 0)
    driver.cuStreamSynchronize(stream);
  submit();
}

void Queue::submit() {
  if (Handle graph = graphs.graphFor(batch))
    driver.cuGraphLaunch(graph, stream);
  else
    for (size_t i = 0; i < batch.size(); ++i)
      issue(batch[i]);
  batch.clear();
}

void Queue::issue(const Batch::Command &command) {
  if (!command.kernel) {
    CopyNode copy = command.asCopy();
    driver.cuMemcpyAsync(copy.to.device, copy.from.device, copy.bytes, stream);
    return;
  }
  KernelNode kernel = command.asKernel(parameters);
  unsigned blocks = kernel.grid[0], threads = kernel.block[0];
  if (command.overlaps) {
    LaunchAttribute early{kProgrammaticSerialization, 1};
    LaunchConfig config{{blocks, 1, 1}, {threads, 1, 1}, kernel.sharedBytes, stream, &early, 1};
    driver.cuLaunchKernelEx(&config, kernel.function, kernel.parameters, nullptr);
  } else {
    driver.cuLaunchKernel(kernel.function, blocks, 1, 1, threads, 1, 1, kernel.sharedBytes, stream,
                          kernel.parameters, nullptr);
  }
}

} // namespace kiln::runtime::cuda
