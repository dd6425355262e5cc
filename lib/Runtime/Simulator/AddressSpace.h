// The memory that the simulated driver has given out, on its GPUs and pinned on the host.
#pragma once

#include "lib/Runtime/Simulator/Gpu.h"

namespace kiln::simulator {

/// The methods throw a `Refusal` where the driver fails.
class AddressSpace {
public:
  using Address = runtime::cuda::Address;

  struct Allocation {
    size_t bytes;
    int device;
    /// For pinned memory, its address for kernels, and whether the driver was asked for one.
    Address onDevice = 0;
    bool isMapped = false;
  };

  /// The one `Gpu` holds the bytes of all devices, and must outlive this.
  explicit AddressSpace(Gpu &gpu) : gpu(gpu) {}

  Address allocate(size_t bytes, int device);
  void free(Address address);
  void *allocatePinned(size_t bytes, int device, bool isMapped);
  void freePinned(void *pointer);
  Address mappingOf(void *pointer) const;

  /// Null for pageable memory, and for an address that is in no allocation.
  const Allocation *find(Address address) const;
  bool hasAllocations(int device) const;
  /// The host's pointer to a range, which must lie within one allocation unless it is pageable.
  void *resolve(Address address, size_t bytes) const;

private:
  using Allocations = std::map<Address, Allocation>;

  Address take(size_t bytes);
  Allocations::const_iterator entryOf(Address address) const;

  Gpu &gpu;
  /// By the address that the caller was given.
  Allocations allocations;
};

} // namespace kiln::simulator
