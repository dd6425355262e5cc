#include "lib/Runtime/Simulator/Multiprocessor.h"

#include "lib/Runtime/Simulator/Violation.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace kiln::simulator {
namespace {

/// Not a multiple of the page size, so that the stacks do not compete for the same cache sets.
constexpr size_t kStackBytes = 128 * 1024 + 9 * 64;
constexpr int32_t kFinished = -1;

/// A pointer is a region's number above a biased offset. Region 0 is empty.
constexpr int kOffsetBits = 48;
constexpr size_t kSharedRegion = 1, kFirstParameterRegion = 2;
/// The shared memory of each block of the cluster.
constexpr size_t kFirstClusterRegion = 0xff00;

Pointer startOf(size_t region) {
  return Pointer(region) << kOffsetBits | Pointer(1) << (kOffsetBits - 1);
}
size_t regionOf(Pointer pointer) { return pointer >> kOffsetBits; }
int64_t offsetOf(Pointer pointer) { return int64_t(pointer - startOf(regionOf(pointer))); }

bool isBarrier(Instruction instruction) {
  return instruction == Instruction::Barrier || instruction == Instruction::BarrierWithVote ||
         instruction == Instruction::WaitForCluster;
}

std::string describeAccess(Pointer pointer, int32_t bytes, Access access) {
  size_t region = regionOf(pointer);
  return runtime::concat(access == Access::Read ? "reads " : "writes ", bytes, " bytes at offset ",
                         offsetOf(pointer), " of ",
                         region == kSharedRegion
                             ? "shared memory"
                             : runtime::concat("parameter ", region - kFirstParameterRegion));
}

} // namespace

int Multiprocessor::advance() {
  std::span<Lane> all = std::span(lanes).first(launch->threads);
  int warps = (launch->threads + kWarpSize - 1) / kWarpSize;
  try {
    do {
      for (int i = 0; i < warps; ++i) {
        int first = (isReversed ? warps - 1 - i : i) * kWarpSize;
        runWarp(all.subspan(first, std::min(kWarpSize, launch->threads - first)));
      }
      for (culprit = 0; culprit < launch->threads; culprit += kWarpSize)
        if (all[culprit].site != all[0].site)
          violation("divergent barrier: does not reach the same one as thread 0");
      culprit = 0;
      if (all[0].site != kFinished && all[0].instruction == Instruction::WaitForCluster)
        return all[0].variant;
      passBarrier(all);
    } while (all[0].site != kFinished);
    if (!all[0].productOperands.empty())
      violation("race: the block ends, and has not waited for a warpgroup's product");
    if (races.isReceiving())
      violation("race: the block may end while another writes to its shared memory");
    return 0;
  } catch (const runtime::Error &error) {
    violation("block ", block, ", thread ", culprit, ": ", error.what());
  }
}

void Multiprocessor::passBarrier(std::span<Lane> all) {
  races.passBarrier();
  // Products that have not been waited for go on reading.
  for (size_t first = 0; first < all.size(); first += kWarpSize)
    waitForProducts(all[first], INT32_MAX);
  isPublished = std::ranges::none_of(all, &Lane::hasUnpublishedWrites);
  for (Lane &lane : all)
    hasUnfencedWrites |= std::exchange(lane.hasRecentWrites, false);
  if (all[0].instruction != Instruction::BarrierWithVote)
    return;
  bool any = std::ranges::any_of(all, [](const Lane &lane) { return lane.operands[1] & 1; });
  for (Lane &lane : all)
    lane.operands[0] = any;
}

void Multiprocessor::passClusterBarrier(std::span<Multiprocessor> members) {
  cluster = members;
  if (!lanes[0].arrival)
    violation("block ", block, " waits for its cluster without having arrived");
  races.passClusterBarrier(*lanes[0].arrival);
  for (Lane &lane : lanes)
    lane.arrival.reset();
}

void Multiprocessor::start(const Launch &current, int32_t number) {
  launch = &current;
  block = number;
  // A kernel that depends on the order of its threads then gives wrong results in some blocks.
  isReversed = block % 2;
  cluster = {};
  loadedBytes = 0;
  hasUnfencedWrites = hasUnfencedCount = false;
  if (std::ssize(lanes) < launch->threads) {
    lanes.resize(launch->threads);
    stacks = std::make_unique_for_overwrite<std::byte[]>(lanes.size() * kStackBytes);
  }
  sharedMemory.resize(launch->sharedBytes);
  races.startBlock(launch->sharedBytes);
  banks = {};
  regions = {{}, {sharedMemory.data(), launch->sharedBytes, true}};
  regions.insert(regions.end(), launch->regions.begin(), launch->regions.end());
  parameters = launch->values;
  for (size_t i = 0; i < parameters.size(); ++i)
    if (launch->kernel.signature[i] != kInteger)
      parameters[i] = startOf(kFirstParameterRegion + i);

  for (int32_t i = 0; i < launch->threads; ++i) {
    Lane &lane = lanes[i];
    static_cast<Thread &>(lane) = {translate, execute, startOf(kSharedRegion), i, block};
    lane.owner = this;
    int32_t next = isReversed ? i - 1 : i + 1;
    bool isLast = next < 0 || next == launch->threads || next / kWarpSize != i / kWarpSize;
    lane.next = isLast ? &scheduler : &lanes[next].fiber;
    lane.copies.clear();
    lane.productOperands.clear();
    static_cast<Pending &>(lane) = {};
    lane.fiber.start(&stacks[i * kStackBytes] + kStackBytes, enter, &lane);
  }
}

void Multiprocessor::runWarp(std::span<Lane> warp) {
  while (true) {
    scheduler.switchTo((isReversed ? warp.back() : warp.front()).fiber);
    if (failure)
      std::rethrow_exception(std::exchange(failure, nullptr));
    for (const Lane &lane : warp)
      if (lane.site != warp[0].site) {
        culprit = lane.threadId;
        violation("divergent barrier or warp instruction: does not reach the same one as thread ",
                  warp[0].threadId);
      }
    culprit = warp[0].threadId;
    if (launch->auditsBanks)
      banks.check();
    if (warp[0].site == kFinished || isBarrier(warp[0].instruction))
      return;
    executeTogether(warp);
  }
}

void Multiprocessor::executeTogether(std::span<Lane> members) {
  if (members.size() != kWarpSize)
    violation("a warp instruction runs in a warp of only ", members.size(), " threads");
  Warp warp;
  std::ranges::transform(members, warp.begin(), [](Lane &lane) { return +lane.operands; });
  switch (Instruction instruction = members[0].instruction) {
  case Instruction::Shuffle:
    return shuffle(warp);
  case Instruction::LoadMatrices:
  case Instruction::LoadMatricesTransposed:
    return loadMatrices(warp, members[0].variant, instruction != Instruction::LoadMatrices);
  case Instruction::MultiplyF16:
  case Instruction::MultiplyBF16:
  case Instruction::MultiplyTF32:
  case Instruction::MultiplyBytes:
    return multiply(warp, instruction, members[0].variant);
  case Instruction::ProductF16:
  case Instruction::ProductBF16:
    return multiplyInWarpgroup(warp, members[0]);
  case Instruction::WaitForProducts:
    return waitForProducts(members[0], members[0].operands[0]);
  default:
    violation("instruction ", int(instruction), " is from a newer release of Kiln");
  }
}

void Multiprocessor::loadMatrices(const Warp &warp, int count, bool transposed) {
  constexpr int kRowBytes = 16;
  int64_t offsets[kWarpSize];
  const std::byte *rows[kWarpSize];
  for (int lane = 0; lane < 8 * count; ++lane) {
    offsets[lane] = sharedOffset(wideOperand(warp[lane]), kRowBytes, kRowBytes);
    races.read(offsets[lane], kRowBytes, RaceDetector::kManyThreads);
    rows[lane] = &sharedMemory[offsets[lane]];
  }
  for (int matrix = 0; matrix < count; ++matrix) {
    if (launch->auditsBanks)
      requireDistinctBanks({&offsets[8 * matrix], 8}, kRowBytes);
    distributeMatrix(warp, matrix, &rows[8 * matrix], transposed);
  }
}

void Multiprocessor::enter(void *argument) {
  Lane &lane = *static_cast<Lane *>(argument);
  lane.owner->launch->kernel.run(&lane, lane.owner->parameters.data());
  lane.site = kFinished;
  lane.fiber.switchTo(*lane.next);
}

void Multiprocessor::stop(Lane &lane) {
  culprit = lane.threadId;
  lane.fiber.switchTo(scheduler);
  std::terminate();
}

inline std::byte *Multiprocessor::locate(Pointer pointer, int32_t bytes, int32_t alignment,
                                         Access access) {
  if (regionOf(pointer) - 1 >= regions.size() - 1)
    violation("out of bounds: uses a pointer that comes from no parameter");
  const Region &region = regions[regionOf(pointer)];
  int64_t offset = offsetOf(pointer);
  if (offset < 0 || offset + bytes > region.size)
    violation("out of bounds: ", describeAccess(pointer, bytes, access), ", which has ",
              region.size);
  if (reinterpret_cast<uintptr_t>(region.base + offset) & (alignment - 1))
    violation("misaligned: ", describeAccess(pointer, bytes, access), ", and needs a multiple of ",
              alignment);
  if (access == Access::Write && !region.isWritable)
    violation(describeAccess(pointer, bytes, access), ", which is read-only");
  return region.base + offset;
}

inline void Multiprocessor::noteGlobal(Lane &lane, Pointer pointer, int32_t bytes, Access access) {
  if (launch->overlaps && !lane.hasAwaitedKernel && regions[regionOf(pointer)].isChangeable)
    violation("race: ", describeAccess(pointer, bytes, access),
              " before it has waited for the kernel ahead");
  if (access == Access::Read && hasUnfencedCount)
    violation("race: ", describeAccess(pointer, bytes, access), " with no fence after its count");
  if (access == Access::Read)
    loadedBytes += bytes;
  else
    lane.hasRecentWrites = true;
}

std::byte *Multiprocessor::locateInCluster(Pointer pointer, int32_t bytes, int32_t alignment,
                                           Access access) {
  size_t rank = regionOf(pointer) - kFirstClusterRegion;
  if (rank >= cluster.size())
    violation("uses the shared memory of block ", rank,
              " of its cluster, which may not be running");
  if (access == Access::Read)
    violation("reads another block's shared memory, which is not simulated");
  Multiprocessor &owner = cluster[rank];
  int64_t offset = owner.sharedOffset(startOf(kSharedRegion) + offsetOf(pointer), bytes, alignment);
  owner.races.receive(offset, bytes);
  return &owner.sharedMemory[offset];
}

int64_t Multiprocessor::sharedOffset(Pointer pointer, int32_t bytes, int32_t alignment) {
  if (regionOf(pointer) != kSharedRegion)
    violation("an instruction that needs shared memory is given other memory");
  return locate(pointer, bytes, alignment, Access::Read) - sharedMemory.data();
}

void *Multiprocessor::translate(Thread *thread, Pointer pointer, int32_t bytes, int32_t alignment,
                                Access access) {
  Lane &lane = *static_cast<Lane *>(thread);
  Multiprocessor &self = *lane.owner;
  try {
    if (regionOf(pointer) >= kFirstClusterRegion)
      return self.locateInCluster(pointer, bytes, alignment, access);
    std::byte *address = self.locate(pointer, bytes, alignment, access);
    if (regionOf(pointer) != kSharedRegion) {
      self.noteGlobal(lane, pointer, bytes, access);
      return address;
    }
    lane.hasUnpublishedWrites |= access == Access::Write;
    if (access == Access::Read)
      self.races.read(offsetOf(pointer), bytes, lane.threadId);
    else
      self.races.write(offsetOf(pointer), bytes, lane.threadId);
    if (self.launch->auditsBanks)
      self.banks.record(__builtin_return_address(0), lane.threadId % kWarpSize, offsetOf(pointer),
                        bytes);
    return address;
  } catch (...) {
    self.failure = std::current_exception();
  }
  self.stop(lane);
}

void Multiprocessor::execute(Thread *thread, Instruction instruction, int32_t variant,
                             int32_t site) {
  Lane &lane = *static_cast<Lane *>(thread);
  Multiprocessor &self = *lane.owner;
  lane.instruction = instruction;
  lane.variant = variant;
  lane.site = site;
  try {
    if (!self.executeAlone(lane, __builtin_return_address(0)))
      lane.fiber.switchTo(*lane.next);
    return;
  } catch (...) {
    self.failure = std::current_exception();
  }
  self.stop(lane);
}

inline bool Multiprocessor::executeAlone(Lane &lane, const void *caller) {
  switch (lane.instruction) {
  case Instruction::Bound:
    bound(wideOperand(lane.operands), int64_t(wideOperand(lane.operands + 2)));
    return true;
  case Instruction::CopyAsync:
    startCopy(lane, caller);
    return true;
  case Instruction::CommitCopies:
    ++lane.committedGroups;
    return true;
  case Instruction::WaitForCopies:
    landCopies(lane, lane.operands[0]);
    return true;
  case Instruction::RoundToTF32:
    lane.operands[0] = roundToTF32(lane.operands[0]);
    return true;
  case Instruction::AwaitEarlierKernel:
    return lane.hasAwaitedKernel = true;
  case Instruction::Prefetch:
    if (lane.operands[2] % 16 != 0)
      violation("misaligned: prefetches ", lane.operands[2], " bytes");
    locate(wideOperand(lane.operands), int32_t(lane.operands[2]), 16, Access::Read);
    return true;
  case Instruction::ArriveInCluster:
    lane.arrival = lane.variant;
    return true;
  case Instruction::MapToBlock: {
    Pointer mapped = startOf(kFirstClusterRegion + uint8_t(lane.operands[2])) +
                     sharedOffset(wideOperand(lane.operands), 0, 1);
    std::memcpy(lane.operands, &mapped, sizeof mapped);
    return true;
  }
  case Instruction::Fence:
    hasUnfencedWrites = hasUnfencedCount = lane.hasRecentWrites = false;
    return true;
  case Instruction::Count:
    if (hasUnfencedWrites ||
        std::ranges::any_of(std::span(lanes).first(launch->threads), &Lane::hasRecentWrites))
      violation("race: counts before a barrier and a fence have followed the block's writes");
    return hasUnfencedCount = true;
  case Instruction::PublishToProducts:
    lane.hasUnpublishedWrites = false;
    return true;
  case Instruction::BeginProducts:
    return lane.hasBegunProducts = true;
  case Instruction::CommitProducts:
    lane.hasBegunProducts = false;
    ++lane.committedProducts;
    return true;
  default:
    return false;
  }
}

/// Tensors share the arena, so their own sizes are stricter than the allocation's.
void Multiprocessor::bound(Pointer pointer, int64_t bytes) {
  Region &region = regions.at(regionOf(pointer));
  if (bytes < 0 || offsetOf(pointer) + bytes > region.size)
    violation("out of bounds: a tensor of ", bytes, " bytes is given only ", region.size);
  region.size = offsetOf(pointer) + bytes;
}

void Multiprocessor::startCopy(Lane &lane, const void *caller) {
  int32_t bytes = lane.variant;
  Pointer source = wideOperand(lane.operands + 2);
  Copy copy{.offset = sharedOffset(wideOperand(lane.operands), bytes, bytes),
            .bytes = bytes,
            .sourceBytes = int32_t(lane.operands[4]),
            .group = lane.committedGroups};
  if (copy.sourceBytes < 0 || copy.sourceBytes > bytes || regionOf(source) == kSharedRegion)
    violation("an asynchronous copy has an invalid source");
  if (copy.sourceBytes > 0) {
    copy.source = locate(source, copy.sourceBytes, bytes, Access::Read);
    noteGlobal(lane, source, copy.sourceBytes, Access::Read);
  }
  races.startCopy(copy.offset, bytes, lane.threadId);
  if (launch->auditsBanks)
    banks.record(caller, lane.threadId % kWarpSize, copy.offset, bytes);
  lane.copies.push_back(copy);
}

/// A copy lands as late as it may.
void Multiprocessor::landCopies(Lane &lane, int64_t groupsLeft) {
  std::erase_if(lane.copies, [&](const Copy &copy) {
    if (copy.group >= lane.committedGroups - groupsLeft)
      return false;
    std::byte *rest = std::copy_n(copy.source, copy.sourceBytes, &sharedMemory[copy.offset]);
    std::fill_n(rest, copy.bytes - copy.sourceBytes, std::byte(0));
    races.landCopy(copy.offset, copy.bytes, lane.threadId);
    lane.hasUnpublishedWrites = true;
    return true;
  });
}

} // namespace kiln::simulator
