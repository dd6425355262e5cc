#include "lib/Runtime/Cuda/Staging.h"

#include "lib/Runtime/Base/Mapping.h"

namespace kiln::runtime::cuda {

/// The driver moves a larger tensor in pieces, so that the CPU's copy and the GPU's overlap.
static constexpr size_t kMostTensorBytes = size_t{1} << 20;
static constexpr size_t kFewestBlockBytes = size_t{64} << 10, kMostBlockBytes = size_t{8} << 20;
/// That of the driver's own allocations.
static constexpr size_t kAlignment = 256;

void Staging::reset() {
  while (blocks.size() > 1) {
    queue.retire(std::move(blocks.front().device));
    blocks.erase(blocks.begin());
  }
  for (Block &block : blocks)
    block.used = 0;
  totalUsed = 0;
}

std::optional<Staging::Place> Staging::take(size_t bytes) {
  size_t room = alignUp(bytes, kAlignment);
  if (bytes > kMostTensorBytes || totalUsed + room > kMostBlockBytes)
    return std::nullopt;
  totalUsed += room;
  if (blocks.empty() || blocks.back().used + room > blocks.back().host.size()) {
    size_t size = std::clamp(2 * totalUsed, kFewestBlockBytes, kMostBlockBytes);
    blocks.push_back({PinnedBuffer(device, size), Buffer(device, size)});
  }
  Block &block = blocks.back();
  size_t offset = std::exchange(block.used, block.used + room);
  return Place{block.host.data() + offset, block.device.address() + offset};
}

void Staging::upload() {
  for (const Block &block : blocks)
    queue.transfer(block.device.address(), addressOf(block.host.data()), block.used);
}

void Staging::download() {
  for (const Block &block : blocks)
    queue.transfer(addressOf(block.host.data()), block.device.address(), block.used);
}

} // namespace kiln::runtime::cuda
