// A GPU, and owners of what is made on it.
#pragma once

#include "lib/Runtime/Cuda/Driver.h"

#include <memory>
#include <string>

namespace kiln::runtime::cuda {

/// The primary context of the first visible GPU, which PyTorch and the CUDA runtime use too. It
/// must outlive all that is made from it.
class Device {
public:
  /// Throws unless there is a GPU.
  explicit Device(const Driver &driver);
  Device(const Device &) = delete;
  ~Device();

  /// Makes the device current on this thread, as most calls of the driver need.
  class Scope {
  public:
    explicit Scope(const Device &device);
    Scope(const Scope &) = delete;
    ~Scope();

  private:
    const Driver &driver;
  };

  /// Needs no scope. A failure is dropped: it repeats an earlier one, or the process is ending.
  template <typename Resource>
  void release(const Driver::Function<Resource> &function, Resource resource) const {
    if (driver.cuCtxPushCurrent.attempt(context) != kSuccess)
      return;
    function.attempt(resource);
    Handle popped;
    driver.cuCtxPopCurrent.attempt(&popped);
  }

  struct Release {
    const Device *device;
    const Driver::Function<Handle> *function;
    void operator()(Handle handle) const { device->release(*function, handle); }
  };
  using Owned = std::unique_ptr<void, Release>;

  Owned own(Handle handle, const Driver::Function<Handle> &destroy) const {
    return {handle, {this, &destroy}};
  }

  /// Calls a function whose first parameter receives a handle.
  template <typename Create, typename... Arguments>
  Owned make(const Create &create, const Driver::Function<Handle> &destroy,
             Arguments... arguments) const {
    Handle handle;
    create(&handle, arguments...);
    return own(handle, destroy);
  }

  const Driver &driver;
  std::string name;
  /// Such as 86, for `sm_86`.
  int capability = 0;
  /// The newest CUDA that the driver supports, such as 12030 for 12.3.
  int driverVersion = 0;

private:
  int ordinal = 0;
  Handle context = nullptr;
};

/// Device memory, aligned to 256 bytes.
class Buffer {
public:
  Buffer() = default;
  /// The address is not null, even for no bytes.
  Buffer(const Device &device, size_t bytes);

  Address address() const { return reinterpret_cast<Address>(memory.get()); }
  size_t size() const { return bytes; }

private:
  struct Free {
    const Device *device;
    void operator()(void *memory) const;
  };

  std::unique_ptr<void, Free> memory{nullptr, {nullptr}};
  size_t bytes = 0;
};

/// With unified addressing, the driver tells host pointers from device pointers by their value.
inline Address addressOf(const void *pointer) { return reinterpret_cast<Address>(pointer); }

} // namespace kiln::runtime::cuda
