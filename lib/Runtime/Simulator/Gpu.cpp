#include "lib/Runtime/Simulator/Gpu.h"

#include "lib/Runtime/Simulator/Violation.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>

namespace kiln::simulator {

std::optional<Gpu::Address> Gpu::allocate(size_t bytes) {
  if (bytes > kMemoryBytes - usedBytes)
    return std::nullopt;
  runtime::Mapping memory = runtime::Mapping::allocate(bytes);
  std::fill_n(memory.data(), bytes, std::byte(0xff));
  // Addresses are never used twice, so a stale one is always noticed.
  Address address = std::exchange(nextAddress, nextAddress + runtime::alignUp(bytes + 1, 4096));
  allocations[address] = {std::move(memory), bytes};
  usedBytes += bytes;
  return address;
}

bool Gpu::free(Address address) {
  auto freed = allocations.extract(address);
  if (freed)
    usedBytes -= freed.mapped().bytes;
  return !freed.empty();
}

Region Gpu::regionAt(Address address) const {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin())
    return {};
  const auto &[start, allocation] = *std::prev(after);
  if (address - start > allocation.bytes)
    return {};
  return {allocation.memory.data() + (address - start),
          int64_t(allocation.bytes - (address - start)), true, allocation.isChangeable};
}

std::span<Multiprocessor> Gpu::runCluster(Cluster &cluster, const Launch &launch, int32_t first,
                                          int64_t most) {
  cluster[0].start(launch, first);
  int size = cluster[0].advance();
  if (size > most)
    violation("the blocks do not make whole clusters of ", size);
  std::span members = std::span(cluster).first(std::max(size, 1));
  for (int rank = 1; rank < size; ++rank)
    cluster[rank].start(launch, first + rank);
  while (true) {
    for (Multiprocessor &other : members.subspan(1))
      if (other.advance() != size)
        violation("divergent barrier: not every block of the cluster of block ", first,
                  " reaches it");
    if (size == 0)
      return members;
    for (Multiprocessor &member : members)
      member.passClusterBarrier(members);
    size = cluster[0].advance();
  }
}

int64_t Gpu::run(const Kernel &kernel, int64_t blocks, int64_t sharedBytes,
                 const std::vector<uint64_t> &arguments, bool overlaps) {
  Launch launch{.kernel = kernel,
                .threads = int(kernel.threads),
                .sharedBytes = sharedBytes,
                .values = arguments,
                .auditsBanks = std::getenv("KILN_SIM_BANK_CONFLICTS") != nullptr,
                .overlaps = overlaps};
  for (size_t i = 0; i < arguments.size(); ++i) {
    bool isWritable = kernel.signature[i] == kPointer;
    if (isWritable && regionAt(arguments[i]).base)
      std::prev(allocations.upper_bound(arguments[i]))->second.isChangeable = true;
    launch.regions.emplace_back(regionAt(arguments[i])).isWritable = isWritable;
  }

  std::mutex mutex;
  std::atomic<int64_t> firstFailed = blocks, loadedBytes = 0;
  std::exception_ptr failure;
  pool.forEach((blocks + kLargestCluster - 1) / kLargestCluster, [&](int64_t task, int thread) {
    int64_t block = task * kLargestCluster, end = std::min(block + kLargestCluster, blocks);
    try {
      while (block < std::min<int64_t>(end, firstFailed)) {
        if (thread == 0 && poll.load()()) {
          block = -1;
          violation("the call was stopped");
        }
        for (Multiprocessor &member :
             runCluster(clusters[thread], launch, int32_t(block), end - block)) {
          loadedBytes += member.loadedBytes;
          ++block;
        }
      }
    } catch (...) {
      std::lock_guard lock(mutex);
      if (block < firstFailed) {
        firstFailed = block;
        failure = std::current_exception();
      }
    }
  });
  if (failure)
    std::rethrow_exception(failure);
  return loadedBytes;
}

} // namespace kiln::simulator
