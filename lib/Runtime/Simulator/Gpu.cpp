#include "lib/Runtime/Simulator/Gpu.h"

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
          int64_t(allocation.bytes - (address - start)), true};
}

void Gpu::run(const Kernel &kernel, int64_t blocks, int64_t sharedBytes,
              const std::vector<uint64_t> &arguments) {
  Launch launch{.kernel = kernel,
                .threads = int(kernel.threads),
                .sharedBytes = sharedBytes,
                .values = arguments,
                .auditsBanks = std::getenv("KILN_SIM_BANK_CONFLICTS") != nullptr};
  for (size_t i = 0; i < arguments.size(); ++i)
    launch.regions.emplace_back(regionAt(arguments[i])).isWritable =
        kernel.signature[i] == kPointer;

  std::mutex mutex;
  std::atomic<int64_t> firstFailed = blocks;
  std::exception_ptr failure;
  pool.forEach(blocks, [&](int64_t block, int thread) {
    try {
      if (block < firstFailed)
        multiprocessors[thread].run(launch, int32_t(block));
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
}

} // namespace kiln::simulator
