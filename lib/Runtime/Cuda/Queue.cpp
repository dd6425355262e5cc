#include "lib/Runtime/Cuda/Queue.h"

#include <algorithm>
#include <exception>

namespace kiln::runtime::cuda {

static constexpr uint64_t kCopy = UINT64_MAX;
/// A graph of fewer commands saves no time.
static constexpr size_t kFewestInGraph = 3;
/// Bounds the memory that a long loop takes.
static constexpr size_t kMostInBatch = 4096;
static constexpr size_t kMostSeen = 16;
/// Older drivers cannot capture a launch that overlaps the one before it.
static constexpr int kFirstToCaptureOverlaps = 12030;

/// A blocking stream waits for the default stream, on which a caller's device inputs may be made.
Queue::Queue(const Program &program)
    : program(program), device(program.device), driver(device.driver),
      stream(device.make(driver.cuStreamCreate, driver.cuStreamDestroy, kBlockingStream)) {}

void Queue::launch(size_t kernel, unsigned blocks, std::span<const uint64_t> arguments) {
  batch.insert(batch.end(), {kernel, blocks});
  batch.insert(batch.end(), arguments.begin(), arguments.end());
  if (++commands >= kMostInBatch)
    submit();
}

void Queue::copyOnDevice(Address to, Address from, size_t bytes) {
  if (to == from || bytes == 0)
    return;
  batch.insert(batch.end(), {kCopy, to, from, bytes});
  if (++commands >= kMostInBatch)
    submit();
}

void Queue::transfer(Address to, Address from, size_t bytes) {
  if (bytes == 0)
    return;
  submit();
  driver.cuMemcpyAsync(to, from, bytes, stream.get());
}

void Queue::clear(Address memory, size_t bytes) {
  submit();
  driver.cuMemsetD8Async(memory, 0, bytes, stream.get());
}

void Queue::finish() {
  submit();
  driver.cuStreamSynchronize(stream.get());
  freeOutgrown();
}

void Queue::freeOutgrown() noexcept {
  // A graph must not outlive the memory that it names.
  if (!outgrown.empty())
    seen.clear();
  outgrown.clear();
}

void Queue::abandon() noexcept {
  batch.clear();
  commands = 0;
  driver.cuStreamSynchronize.attempt(stream.get());
  freeOutgrown();
}

Address Queue::reserve(Buffer &buffer, size_t bytes) {
  if (buffer.address() && bytes <= buffer.size())
    return buffer.address();
  // Some room to spare keeps a tensor that grows a little at a time from moving every time.
  size_t size = std::max(bytes, buffer.size() + buffer.size() / 4);
  if (buffer.address())
    outgrown.push_back(std::exchange(buffer, {}));
  buffer = Buffer(device, size);
  return buffer.address();
}

int64_t Queue::finishInNanoseconds() {
  Device::Owned start = device.make(driver.cuEventCreate, driver.cuEventDestroy, 0u);
  Device::Owned end = device.make(driver.cuEventCreate, driver.cuEventDestroy, 0u);
  driver.cuEventRecord(start.get(), stream.get());
  submit();
  driver.cuEventRecord(end.get(), stream.get());
  finish();
  float milliseconds = 0;
  driver.cuEventElapsedTime(&milliseconds, start.get(), end.get());
  return int64_t(double(milliseconds) * 1e6);
}

void Queue::submit() {
  auto known = std::ranges::find(seen, batch, &Seen::batch);
  if (known == seen.end()) {
    issue(batch, stream.get());
    if (commands >= kFewestInGraph)
      seen.push_front({batch, nullptr});
    if (seen.size() > kMostSeen)
      seen.pop_back();
  } else {
    seen.splice(seen.begin(), seen, known);
    if (!known->graph)
      known->graph = capture(batch);
    if (known->graph)
      driver.cuGraphLaunch(known->graph.get(), stream.get());
    else
      issue(batch, stream.get());
  }
  batch.clear();
  commands = 0;
}

void Queue::issue(const Batch &words, Handle target) {
  bool canOverlap = target == stream.get() || device.driverVersion >= kFirstToCaptureOverlaps;
  bool followsKernel = false;
  for (const uint64_t *word = words.data(); word != words.data() + words.size();) {
    if (word[0] == kCopy) {
      driver.cuMemcpyAsync(word[1], word[2], word[3], target);
      word += 4;
      followsKernel = false;
      continue;
    }
    const Program::Kernel &kernel = program.kernels[*word++];
    auto blocks = unsigned(*word++);
    parameters.clear();
    for (unsigned i = 0; i < kernel.parameters; ++i)
      parameters.push_back(const_cast<uint64_t *>(word++));
    if (std::exchange(followsKernel, true) && kernel.overlaps && canOverlap) {
      LaunchAttribute early{kProgrammaticSerialization, 1};
      LaunchConfig config{
          {blocks, 1, 1}, {kernel.threads, 1, 1}, kernel.sharedBytes, target, &early, 1};
      driver.cuLaunchKernelEx(&config, kernel.function, parameters.data(), nullptr);
    } else {
      driver.cuLaunchKernel(kernel.function, blocks, 1, 1, kernel.threads, 1, 1, kernel.sharedBytes,
                            target, parameters.data(), nullptr);
    }
  }
}

/// Capturing a blocking stream would forbid other threads the default one, so another is used.
Device::Owned Queue::capture(const Batch &words) {
  Device::Owned recorder =
      device.make(driver.cuStreamCreate, driver.cuStreamDestroy, kNonBlockingStream);
  driver.cuStreamBeginCapture(recorder.get(), kCaptureThreadLocal);
  std::exception_ptr failure;
  try {
    issue(words, recorder.get());
  } catch (...) {
    failure = std::current_exception();
  }
  Handle handle = nullptr;
  Result ended = driver.cuStreamEndCapture.attempt(recorder.get(), &handle);
  Device::Owned graph = device.own(ended == kSuccess ? handle : nullptr, driver.cuGraphDestroy);
  // Any thread that waits for the whole device spoils a capture, in every mode.
  if (ended == kCaptureInvalidated)
    return nullptr;
  if (failure)
    std::rethrow_exception(failure);
  driver.check(ended, driver.cuStreamEndCapture.symbol);
  return device.make(driver.cuGraphInstantiateWithFlags, driver.cuGraphExecDestroy, handle, 0ull);
}

} // namespace kiln::runtime::cuda
