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

Pointer startOf(size_t region) {
  return Pointer(region) << kOffsetBits | Pointer(1) << (kOffsetBits - 1);
}
size_t regionOf(Pointer pointer) { return pointer >> kOffsetBits; }
int64_t offsetOf(Pointer pointer) { return int64_t(pointer - startOf(regionOf(pointer))); }

uint64_t wideOperand(const uint32_t *operands) {
  uint64_t value;
  std::memcpy(&value, operands, sizeof value);
  return value;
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

void Multiprocessor::run(const Launch &current, int32_t block) {
  launch = &current;
  // A kernel that depends on the order of its threads then gives wrong results in some blocks.
  isReversed = block % 2;
  prepare(block);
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
      races.passBarrier();
    } while (all[0].site != kFinished);
  } catch (const runtime::Error &error) {
    violation("block ", block, ", thread ", culprit, ": ", error.what());
  }
}

void Multiprocessor::prepare(int32_t block) {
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
    lane.committedGroups = 0;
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
    if (warp[0].site == kFinished || warp[0].instruction == Instruction::Barrier)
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
    return multiply(warp, instruction);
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
    std::byte *address = self.locate(pointer, bytes, alignment, access);
    if (regionOf(pointer) != kSharedRegion)
      return address;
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
  if (copy.sourceBytes > 0)
    copy.source = locate(source, copy.sourceBytes, bytes, Access::Read);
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
    return true;
  });
}

} // namespace kiln::simulator
