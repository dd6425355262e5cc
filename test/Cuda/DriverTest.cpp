// kiln-test-driver MODEL: the stand-in driver's strictness, and device pointers. MODEL is a
// cuda-sim artifact with one kernel, which doubles four floats.

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Execution/Context.h"
#include "test/Runtime/Expect.h"

#include <array>

using namespace kiln::runtime;
using namespace kiln::runtime::cuda;

using Floats = std::array<float, 4>;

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

static void testDevicePointers(const Model &model) {
  const Device &device = model.gpu()->device;
  Device::Scope scope(device);
  Queue queue(*model.gpu());
  // Neither is aligned for a vector.
  Buffer memory(device, 4 + 2 * sizeof(Floats));
  Address input = memory.address() + 4, output = input + sizeof(Floats);
  Floats values{1, 2, 3, 4};
  queue.transfer(input, addressOf(&values), sizeof values);
  queue.finish();

  Context context(model, 1);
  int64_t shape[] = {4};
  kiln_tensor tensor{reinterpret_cast<void *>(input), shape, 1, KILN_F32};
  EXPECT(*static_cast<Floats *>(context.run(0, {&tensor, 1})[0].data) == (Floats{2, 4, 6, 8}));
  context.setOutputAllocator([](void *user, size_t, size_t) { return user; },
                             reinterpret_cast<void *>(output));
  context.run(0, {&tensor, 1});
  queue.transfer(addressOf(&values), output, sizeof values);
  queue.finish();
  EXPECT(values == (Floats{2, 4, 6, 8}));
}

int main(int argc, char **argv) {
  EXPECT(argc == 2);
  Model model(Artifact::load(argv[1], 1));
  testStrictness(*model.gpu());
  testDevicePointers(model);
}
