#include "lib/Runtime/Cuda/Device.h"

#include "lib/Runtime/Base/Error.h"

#include <algorithm>

namespace kiln::runtime::cuda {

Device::Device(const Driver &driver) : driver(driver) {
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
  driver.cuDeviceGet(&ordinal, 0);
  char text[256] = {};
  driver.cuDeviceGetName(text, sizeof text - 1, ordinal);
  name = text;
  int major = 0, minor = 0;
  driver.cuDeviceGetAttribute(&major, kCapabilityMajor, ordinal);
  driver.cuDeviceGetAttribute(&minor, kCapabilityMinor, ordinal);
  capability = 10 * major + minor;
  driver.cuDevicePrimaryCtxRetain(&context, ordinal);
}

Device::~Device() { driver.cuDevicePrimaryCtxRelease.attempt(ordinal); }

Device::Scope::Scope(const Device &device) : driver(device.driver) {
  driver.cuCtxPushCurrent(device.context);
}

Device::Scope::~Scope() {
  Handle popped;
  driver.cuCtxPopCurrent.attempt(&popped);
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

} // namespace kiln::runtime::cuda
