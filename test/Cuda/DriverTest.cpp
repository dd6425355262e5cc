// kiln-test-driver MODEL: the simulated driver's strictness, graphs, and the caller's device
// memory. MODEL is a cuda-sim artifact whose first method has one kernel, which doubles four
// floats.

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Execution/Context.h"
#include "test/Runtime/Expect.h"

#include <array>
#include <cstring>
#include <set>

using namespace kiln::runtime;
using namespace kiln::runtime::cuda;

using Floats = std::array<float, 4>;

static void *pointerTo(Address address) { return reinterpret_cast<void *>(address); }

/// The arguments of the first kernel.
static std::array<uint64_t, 4> doubling(Address to, Address from) { return {from, to}; }

static void store(const Device &device, Address to, Floats values) {
  device.driver.cuMemcpyAsync(to, addressOf(&values), sizeof values, nullptr);
  device.driver.cuStreamSynchronize(nullptr);
}

static Floats fetch(const Device &device, Address from) {
  Floats values{};
  device.driver.cuMemcpyAsync(addressOf(&values), from, sizeof values, nullptr);
  device.driver.cuStreamSynchronize(nullptr);
  return values;
}

static void testStrictness(const Program &program) {
  const Device &device = program.device;
  const Driver &driver = device.driver;
  Address address = 0;
  EXPECT(driver.cuMemAlloc.attempt(&address, 16) == kInvalidContext);
  Device::Scope scope(device);
  EXPECT(driver.cuMemAlloc.attempt(&address, 0) == kInvalidValue);
  try {
    Buffer huge(device, size_t{1} << 50);
    EXPECT(false);
  } catch (const Error &error) {
    EXPECT(error.cause == Cause::OutOfMemory);
  }

  Buffer buffer(device, sizeof(Floats));
  Device::Owned stream = device.make(driver.cuStreamCreate, driver.cuStreamDestroy, 0u);
  Floats source{1, 2, 3, 4}, copy{};
  EXPECT(driver.cuMemcpyAsync.attempt(buffer.address() + 4, addressOf(&source), sizeof source,
                                      stream.get()) == kInvalidValue);
  driver.cuMemcpyAsync(buffer.address(), addressOf(&source), sizeof source, stream.get());
  driver.cuMemcpyAsync(addressOf(&copy), buffer.address(), sizeof copy, stream.get());
  EXPECT(copy != source);
  driver.cuStreamSynchronize(stream.get());
  EXPECT(copy == source);

  const Program::Kernel &kernel = program.kernels.at(0);
  Address stale = Buffer(device, sizeof(Floats)).address();
  std::vector<void *> parameters(kernel.parameters, &stale);
  auto launch = [&](unsigned blocks, unsigned threads, unsigned sharedBytes) {
    return driver.cuLaunchKernel.attempt(kernel.function, blocks, 1, 1, threads, 1, 1, sharedBytes,
                                         stream.get(), parameters.data(), nullptr);
  };
  EXPECT(launch(0, kernel.threads, 0) == kInvalidValue);
  EXPECT(launch(1u << 31, kernel.threads, 0) == kInvalidValue);
  EXPECT(launch(1, 2048, 0) == kInvalidValue);
  EXPECT(launch(1, kernel.threads, kDefaultSharedBytes + 1) == kInvalidValue);
  EXPECT(driver.cuFuncSetAttribute.attempt(kernel.function, kMaxDynamicSharedBytes, 228 * 1024) ==
         kInvalidValue);
  EXPECT(launch(1, kernel.threads, 0) == kSuccess);
  EXPECT(driver.cuStreamSynchronize.attempt(stream.get()) == kLaunchFailed);
}

static void testPinnedMemory(const Device &device) {
  const Driver &driver = device.driver;
  Device::Scope scope(device);
  Floats pageable{};
  Buffer buffer(device, 2 * sizeof pageable);
  PinnedBuffer pinned(device, sizeof pageable);
  EXPECT(device.classify(&pageable) == Memory::Pageable);
  EXPECT(device.classify(pinned.data() + 4) == Memory::Other);
  EXPECT(device.classify(pointerTo(buffer.address() + 4)) == Memory::Device);

  Address address = 0;
  EXPECT(driver.cuMemHostGetDevicePointer.attempt(&address, &pageable, 0) == kInvalidValue);
  EXPECT(driver.cuMemFreeHost.attempt(&pageable) == kInvalidValue);
  EXPECT(driver.cuMemFree.attempt(addressOf(pinned.data())) == kInvalidValue);
  auto upload = [&](size_t bytes) {
    return driver.cuMemcpyAsync.attempt(buffer.address(), addressOf(pinned.data()), bytes, nullptr);
  };
  EXPECT(upload(buffer.size()) == kInvalidValue);
  EXPECT(upload(pinned.size()) == kSuccess);
  pinned = {};
  EXPECT(driver.cuStreamSynchronize.attempt(nullptr) == kIllegalAddress);
}

static void testGraphRules(const Program &program) {
  const Device &device = program.device;
  const Driver &driver = device.driver;
  Device::Scope scope(device);
  Buffer from(device, sizeof(Floats)), to(device, sizeof(Floats));
  Batch batch;
  batch.addLaunch(program.kernels[0], 1, doubling(to.address(), from.address()));
  batch.addCopy(from.address(), to.address(), to.size());
  std::vector<void *> parameters;
  KernelNode kernel = batch[0].asKernel(parameters);
  CopyNode copy = batch[1].asCopy(), empty = copy, pageable = copy;
  empty.bytes = 0;
  pageable.from.device = addressOf(&pageable);

  Device::Owned graph = device.make(driver.cuGraphCreate, driver.cuGraphDestroy, 0u);
  Handle first, second, unused;
  auto addCopy = [&](const CopyNode &node) {
    return driver.cuGraphAddMemcpyNode.attempt(&second, graph.get(), nullptr, 0, &node,
                                               device.context);
  };
  driver.cuGraphAddKernelNode(&first, graph.get(), nullptr, 0, &kernel);
  EXPECT(addCopy(empty) == kInvalidValue && addCopy(pageable) == kInvalidValue);
  EXPECT(addCopy(copy) == kSuccess);
  EXPECT(driver.cuGraphInstantiateWithFlags.attempt(&unused, graph.get(), 0) == kInvalidValue);
  auto join = [&](EdgeData edge) {
    return driver.cuGraphAddDependencies.attempt(graph.get(), &first, &second, &edge, 1);
  };
  EXPECT(join({.fromPort = kProgrammaticPort, .type = kProgrammaticEdge}) == kInvalidValue);
  EXPECT(join({}) == kSuccess);
  EXPECT(join({}) == kInvalidValue);

  Device::Owned instance =
      device.make(driver.cuGraphInstantiateWithFlags, driver.cuGraphExecDestroy, graph.get(), 0ull);
  auto update = [&](Handle node) {
    return driver.cuGraphExecKernelNodeSetParams.attempt(instance.get(), node, &kernel);
  };
  EXPECT(update(first) == kSuccess);
  EXPECT(update(second) == kInvalidValue);
  EXPECT(driver.cuGraphExecMemcpyNodeSetParams.attempt(instance.get(), second, &empty,
                                                       device.context) == kInvalidValue);
  graph.reset();
  EXPECT(update(first) == kInvalidValue);
}

/// Each run has other addresses, and is queued before the one in front of it has begun.
static void testUpdates(const Program &program) {
  const Device &device = program.device;
  Device::Scope scope(device);
  Program::Kernel kernel = program.kernels[0];
  kernel.overlaps = true;
  Buffer memory(device, 8 * sizeof(Floats));
  auto slot = [&](size_t index) { return memory.address() + index * sizeof(Floats); };
  GraphCache graphs(device);
  std::set<Handle> executables;
  store(device, slot(0), {1, 2, 3, 4});
  for (size_t i : {0, 0, 1, 2}) {
    Batch batch;
    batch.addLaunch(kernel, 1, doubling(slot(5), slot(i)));
    batch.addLaunch(kernel, 1, doubling(slot(6), slot(5)));
    batch.addCopy(slot(i + 1), slot(6), sizeof(Floats));
    batch.addLaunch(kernel, 1, doubling(slot(7), slot(i + 1)));
    EXPECT(!batch[0].overlaps && batch[1].overlaps && !batch[2].overlaps && !batch[3].overlaps);
    if (Handle graph = graphs.graphFor(batch)) {
      executables.insert(graph);
      device.driver.cuGraphLaunch(graph, nullptr);
    }
  }
  EXPECT(executables.size() == 1);
  EXPECT(fetch(device, slot(7)) == (Floats{128, 256, 384, 512}));
}

/// Runs a method on four floats at `input`. All its outputs go to `output`, one after another.
static void run(Context &context, size_t method, Address input, Address output) {
  int64_t shape[] = {4};
  kiln_tensor tensor{pointerTo(input), shape, 1, KILN_F32};
  auto allocate = [](void *first, size_t index, size_t bytes) {
    return pointerTo(addressOf(first) + index * bytes);
  };
  context.setOutputAllocator(allocate, pointerTo(output));
  context.run(method, {&tensor, 1});
}

static void testDeviceMemory(const Model &model) {
  const Device &device = model.gpu()->device;
  Device::Scope scope(device);
  Context context(model, 1);
  // The second is not aligned for a vector.
  for (size_t offset : {0, 4}) {
    Buffer memory(device, offset + 3 * sizeof(Floats));
    Address input = memory.address() + offset, output = input + sizeof(Floats);
    for (float value : {1, 2, 3}) {
      store(device, input, {value, 2, 3, 4});
      run(context, /*method=*/1, input, output);
      EXPECT(fetch(device, output) == (Floats{2 * value, 4, 6, 8}));
      EXPECT(fetch(device, output + sizeof(Floats)) == (Floats{value, 2, 3, 4}));
    }
  }
}

/// What the default stream has still to write is not there for the CPU to stage.
static void testPinnedInput(const Model &model) {
  const Device &device = model.gpu()->device;
  Device::Scope scope(device);
  Buffer source(device, sizeof(Floats));
  PinnedBuffer pinned(device, sizeof(Floats));
  store(device, source.address(), {1, 2, 3, 4});
  device.driver.cuMemcpyAsync(addressOf(pinned.data()), source.address(), source.size(), nullptr);
  Context context(model, 1);
  Floats result{};
  run(context, /*method=*/0, addressOf(pinned.data()), addressOf(&result));
  EXPECT(result == (Floats{2, 4, 6, 8}));
}

/// A large output is pinned, and must not be overwritten while it is the next call's input.
static void testOutputAsInput(const Model &model) {
  Context context(model, 1);
  std::vector<float> ones(20'000, 1);
  int64_t shape[] = {std::ssize(ones)};
  kiln_tensor tensor{ones.data(), shape, 1, KILN_F32};
  for (float expected : {2, 4, 8}) {
    const auto *input = static_cast<const float *>(tensor.data);
    tensor.data = context.run(/*method=*/2, {&tensor, 1})[0].data;
    EXPECT(static_cast<const float *>(tensor.data)[19'999] == expected && *input == expected / 2);
  }
  Device::Scope scope(model.gpu()->device);
  EXPECT(model.gpu()->device.classify(tensor.data) == Memory::Other);
}

static void testCallersStream(const Model &model) {
  const Device &device = model.gpu()->device;
  const Driver &driver = device.driver;
  Device::Scope scope(device);
  Device::Owned stream =
      device.make(driver.cuStreamCreate, driver.cuStreamDestroy, kNonBlockingStream);
  Buffer input(device, sizeof(Floats)), output(device, sizeof(Floats));
  Floats values{1, 2, 3, 4};
  driver.cuMemcpyAsync(input.address(), addressOf(&values), sizeof values, stream.get());
  Context context(model, 1);
  // The input is not there yet, and only its own stream waits for it.
  run(context, /*method=*/0, input.address(), output.address());
  EXPECT(fetch(device, output.address()) != (Floats{2, 4, 6, 8}));
  context.setStream(stream.get());
  run(context, /*method=*/0, input.address(), output.address());
  EXPECT(fetch(device, output.address()) == (Floats{2, 4, 6, 8}));
}

static void testOtherDevice(const Model &model) {
  const Device &first = model.gpu()->device;
  Model other(model.artifact(), /*device=*/1);
  Device::Scope scope(first);
  Buffer input(first, sizeof(Floats)), output(first, sizeof(Floats));
  store(first, input.address(), {1, 2, 3, 4});
  Context context(other, 1);
  run(context, /*method=*/0, input.address(), output.address());
  EXPECT(fetch(first, output.address()) == (Floats{2, 4, 6, 8}));

  Device::Scope otherScope(other.gpu()->device);
  Queue queue(*other.gpu());
  queue.launch(0, 1, doubling(output.address(), input.address()));
  try {
    queue.finish();
    EXPECT(false);
  } catch (const Error &error) {
    EXPECT(std::strstr(error.what(), "another GPU's memory"));
  }
}

int main(int argc, char **argv) {
  EXPECT(argc == 2);
  Model model(Artifact::load(argv[1], 1));
  testStrictness(*model.gpu());
  testPinnedMemory(model.gpu()->device);
  testGraphRules(*model.gpu());
  testUpdates(*model.gpu());
  testDeviceMemory(model);
  testPinnedInput(model);
  testOutputAsInput(model);
  testCallersStream(model);
  testOtherDevice(model);
}
