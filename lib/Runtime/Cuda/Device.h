// A GPU, and owners of what is made on it.
#pragma once

#include "lib/Runtime/Cuda/Driver.h"

#include <algorithm>
#include <memory>
#include <string>

namespace kiln::runtime::cuda {

enum class Memory {
  Pageable,
  /// That of the device that was asked, which its kernels can use.
  Device,
  /// Pinned, managed, or another GPU's. The driver copies it in the order of a stream.
  Other,
};

/// The primary context of a GPU, which PyTorch and the CUDA runtime use too. It must outlive all
/// that is made from it.
class Device {
public:
  /// Throws unless there is such a GPU.
  Device(const Driver &driver, int ordinal);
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

  /// The device must be current.
  Memory classify(const void *pointer) const;

  const Driver &driver;
  /// Its place among the visible GPUs.
  const int ordinal;
  Handle context = nullptr;
  std::string name;
  /// Such as 86, for `sm_86`.
  int capability = 0;
  /// The newest CUDA that the driver supports, such as 12030 for 12.3.
  int driverVersion = 0;

private:
  int device = 0;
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

/// Host memory that the GPU reaches without the CPU's help. It is aligned to 256 bytes.
class PinnedBuffer {
public:
  PinnedBuffer() = default;
  PinnedBuffer(const Device &device, size_t bytes);

  std::byte *data() const { return static_cast<std::byte *>(memory.get()); }
  size_t size() const { return bytes; }

private:
  Device::Owned memory;
  size_t bytes = 0;
};

/// Some room to spare keeps a tensor that grows a little at a time from moving every time.
inline size_t grownSize(size_t present, size_t needed) {
  return std::max(needed, present + present / 4);
}

/// With unified addressing, the driver tells host pointers from device pointers by their value.
inline Address addressOf(const void *pointer) { return reinterpret_cast<Address>(pointer); }

} // namespace kiln::runtime::cuda
