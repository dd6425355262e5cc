// The simulated GPU: its memory, its limits, and the running of whole grids.
#pragma once

#include "lib/Runtime/Base/Mapping.h"
#include "lib/Runtime/Base/ThreadPool.h"
#include "lib/Runtime/Cuda/Driver.h"
#include "lib/Runtime/Simulator/Multiprocessor.h"

#include <atomic>
#include <optional>
#include <string>

namespace kiln::simulator {

class Gpu {
public:
  using Address = runtime::cuda::Address;

  /// What `sm_90` allows.
  static constexpr int64_t kMostSharedBytes = int64_t{227} * 1024;
  static constexpr int64_t kMostThreads = 1024, kMostBlocks = INT32_MAX;
  static constexpr size_t kMemoryBytes = size_t{8} << 30;

  static inline std::atomic<int64_t (*)()> poll = +[]() -> int64_t { return 0; };

  /// The host faults on a device address, as it would on a real one.
  static bool isDeviceAddress(Address address) { return address >= kFirstAddress; }

  /// New memory reads as NaN. Nothing if there is no room.
  std::optional<Address> allocate(size_t bytes);
  /// False unless `address` is the start of an allocation.
  bool free(Address address);
  size_t allocationCount() const { return allocations.size(); }
  /// From `address` to the end of its allocation. Empty if it is in none.
  Region regionAt(Address address) const;

  /// Gives the bytes that it loaded, or throws for the violation in the first block that has one.
  /// A kernel that `overlaps` may start before the one ahead of it ends.
  int64_t run(const Kernel &kernel, int64_t blocks, int64_t sharedBytes,
              const std::vector<uint64_t> &arguments, bool overlaps);

private:
  static constexpr Address kFirstAddress = Address{1} << 62;

  struct Allocation {
    runtime::Mapping memory;
    size_t bytes;
    bool isChangeable = false;
  };

  static constexpr int kLargestCluster = 8;
  using Cluster = std::array<Multiprocessor, kLargestCluster>;

  /// Runs the cluster that starts with `first`, of at most `most` blocks. Gives its members.
  static std::span<Multiprocessor> runCluster(Cluster &cluster, const Launch &launch, int32_t first,
                                              int64_t most);

  std::map<Address, Allocation> allocations;
  Address nextAddress = kFirstAddress;
  size_t usedBytes = 0;
  runtime::ThreadPool pool{0};
  std::vector<Cluster> clusters = std::vector<Cluster>(pool.size());
};

} // namespace kiln::simulator
