#include "lib/Runtime/Simulator/AddressSpace.h"

#include "lib/Runtime/Simulator/Refusal.h"

#include <algorithm>

namespace kiln::simulator {

using namespace runtime::cuda;

Address AddressSpace::take(size_t bytes) {
  require(bytes > 0, kInvalidValue, "an allocation cannot be empty");
  std::optional<Address> memory = gpu.allocate(bytes);
  if (!memory)
    throw Refusal{kOutOfMemory, "out of memory"};
  return *memory;
}

Address AddressSpace::allocate(size_t bytes, int device) {
  Address address = take(bytes);
  allocations[address] = {bytes, device};
  return address;
}

void AddressSpace::free(Address address) {
  require(Gpu::isDeviceAddress(address) && allocations.erase(address), kInvalidValue,
          "the address does not start an allocation");
  gpu.free(address);
}

void *AddressSpace::allocatePinned(size_t bytes, int device, bool isMapped) {
  Address onDevice = take(bytes);
  void *pointer = gpu.regionAt(onDevice).base;
  allocations[reinterpret_cast<Address>(pointer)] = {bytes, device, onDevice, isMapped};
  return pointer;
}

void AddressSpace::freePinned(void *pointer) {
  auto found = allocations.find(reinterpret_cast<Address>(pointer));
  require(found != allocations.end() && found->second.onDevice, kInvalidValue,
          "the pointer does not start pinned memory");
  gpu.free(found->second.onDevice);
  allocations.erase(found);
}

Address AddressSpace::mappingOf(void *pointer) const {
  auto address = reinterpret_cast<Address>(pointer);
  auto entry = entryOf(address);
  require(entry != allocations.end() && entry->second.isMapped, kInvalidValue,
          "the memory is not pinned and mapped");
  return entry->second.onDevice + (address - entry->first);
}

auto AddressSpace::entryOf(Address address) const -> Allocations::const_iterator {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin())
    return allocations.end();
  auto entry = std::prev(after);
  return address - entry->first < entry->second.bytes ? entry : allocations.end();
}

const AddressSpace::Allocation *AddressSpace::find(Address address) const {
  auto entry = entryOf(address);
  return entry == allocations.end() ? nullptr : &entry->second;
}

bool AddressSpace::hasAllocations(int device) const {
  return std::ranges::any_of(allocations, [&](auto &each) { return each.second.device == device; });
}

void *AddressSpace::resolve(Address address, size_t bytes) const {
  require(address != 0, kInvalidValue, "an address is null");
  bool isOnDevice = Gpu::isDeviceAddress(address);
  auto entry = entryOf(address);
  require(entry == allocations.end() ? !isOnDevice
                                     : bytes <= entry->second.bytes - (address - entry->first),
          kInvalidValue, "a range of device or pinned memory is not within one allocation");
  return isOnDevice ? gpu.regionAt(address).base : reinterpret_cast<void *>(address);
}

} // namespace kiln::simulator
