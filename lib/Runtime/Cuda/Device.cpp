#include "lib/Runtime/Cuda/Device.h"

#include "lib/Runtime/Base/Error.h"

#include <algorithm>

namespace kiln::runtime::cuda {

Device::Device(const Driver &driver, int ordinal) : driver(driver), ordinal(ordinal) {
  Result started = driver.cuInit.attempt(0);
  if (started == kNoDevice)
    throw Error(Cause::Unsupported,
                "the model needs an NVIDIA GPU, but the CUDA driver finds none");
  try {
    driver.check(started, driver.cuInit.symbol);
  } catch (const Error &error) {
    throw Error(Cause::Unsupported, "the CUDA driver does not start: ", error.what());
  }
  driver.cuDriverGetVersion(&driverVersion);
  int count = 0;
  driver.cuDeviceGetCount(&count);
  if (ordinal < 0 || ordinal >= count)
    throw Error(Cause::InvalidArgument, "there is no GPU number ", ordinal,
                ": the CUDA driver finds ", count, ", numbered from 0");
  driver.cuDeviceGet(&device, ordinal);
  char text[256] = {};
  driver.cuDeviceGetName(text, sizeof text - 1, device);
  name = text;
  int major = 0, minor = 0;
  driver.cuDeviceGetAttribute(&major, kCapabilityMajor, device);
  driver.cuDeviceGetAttribute(&minor, kCapabilityMinor, device);
  capability = 10 * major + minor;
  driver.cuDevicePrimaryCtxRetain(&context, device);
}

Device::~Device() { driver.cuDevicePrimaryCtxRelease.attempt(device); }

Device::Scope::Scope(const Device &device) : driver(device.driver) {
  driver.cuCtxPushCurrent(device.context);
}

Device::Scope::~Scope() {
  Handle popped;
  driver.cuCtxPopCurrent.attempt(&popped);
}

Memory Device::classify(const void *pointer) const {
  int type = 0, isManaged = 0, owner = 0;
  Handle owningContext = nullptr;
  int attributes[] = {kPointerMemoryType, kPointerIsManaged, kPointerDevice, kPointerContext};
  void *values[] = {&type, &isManaged, &owner, &owningContext};
  driver.cuPointerGetAttributes(std::size(attributes), attributes, values, addressOf(pointer));
  if (type == 0)
    return Memory::Pageable;
  // Memory from a pool, or mapped by hand, belongs to no context.
  bool isOurs = owner == ordinal && (!owningContext || owningContext == context);
  return type == kDeviceMemory && !isManaged && isOurs ? Memory::Device : Memory::Other;
}

Buffer::Buffer(const Device &device, size_t bytes) : bytes(std::max<size_t>(bytes, 1)) {
  Address address = 0;
  Result result = device.driver.cuMemAlloc.attempt(&address, size());
  if (result == kOutOfMemory)
    throw Error(Cause::OutOfMemory, "the GPU is out of memory: cannot allocate ", bytes, " bytes");
  device.driver.check(result, device.driver.cuMemAlloc.symbol);
  memory = {reinterpret_cast<void *>(address), {&device}};
}

void Buffer::Free::operator()(void *memory) const {
  device->release(device->driver.cuMemFree, addressOf(memory));
}

PinnedBuffer::PinnedBuffer(const Device &device, size_t bytes) : bytes(std::max<size_t>(bytes, 1)) {
  const Driver &driver = device.driver;
  void *pointer = nullptr;
  Result result = driver.cuMemHostAlloc.attempt(&pointer, size(), kMappedOnDevice);
  if (result == kOutOfMemory)
    throw Error(Cause::OutOfMemory, "cannot allocate ", bytes, " bytes of pinned host memory");
  driver.check(result, driver.cuMemHostAlloc.symbol);
  memory = device.own(pointer, driver.cuMemFreeHost);
}

} // namespace kiln::runtime::cuda
