// Runs the blocks of a kernel, one at a time, and holds them to the hardware's rules.
#pragma once

#include "lib/Runtime/Simulator/BankAudit.h"
#include "lib/Runtime/Simulator/Fiber.h"
#include "lib/Runtime/Simulator/RaceDetector.h"
#include "lib/Runtime/Simulator/WarpInstructions.h"

#include <exception>
#include <memory>
#include <optional>

namespace kiln::simulator {

/// The memory that a kernel may reach through one pointer.
struct Region {
  std::byte *base = nullptr;
  int64_t size = 0;
  bool isWritable = false;
  /// Whether any kernel has been able to write to the allocation.
  bool isChangeable = false;
};

struct Launch {
  const Kernel &kernel;
  int threads;
  int64_t sharedBytes;
  /// For each parameter its value, and for a pointer the rest of the allocation that it is in.
  std::vector<uint64_t> values;
  std::vector<Region> regions;
  /// Whether a bank conflict counts as a violation.
  bool auditsBanks;
  /// Whether it may start while the kernel ahead still runs.
  bool overlaps;
};

/// Each thread is a fiber, which runs until it meets an instruction that needs other threads.
class Multiprocessor {
public:
  void start(const Launch &launch, int32_t block);
  /// Runs to the block's end and gives 0, or to a barrier of its cluster and gives that one's size.
  /// Throws for a violation, saying which thread made it.
  int advance();
  /// All of `members` have reached that barrier.
  void passClusterBarrier(std::span<Multiprocessor> members);

  /// From global memory, by the latest block.
  int64_t loadedBytes = 0;

private:
  struct Copy {
    int64_t offset;
    const std::byte *source;
    int32_t bytes, sourceBytes;
    int64_t group;
  };

  /// Shared memory that a warpgroup's product reads until it has been waited for.
  struct Operand {
    int64_t offset, group;
  };

  /// What a thread has begun.
  struct Pending {
    int64_t committedGroups = 0, committedProducts = 0;
    bool hasAwaitedKernel = false, hasBegunProducts = false, hasUnpublishedWrites = false;
    /// To global memory, since the last barrier or fence.
    bool hasRecentWrites = false;
    /// Between its arrival at the cluster's barrier and the end of its wait: whether it publishes.
    std::optional<bool> arrival;
  };

  struct Lane : Thread, Pending {
    Multiprocessor *owner;
    Fiber fiber;
    /// The next lane of the warp, or the scheduler after the last.
    Fiber *next;
    /// Where it waits: a site, or `kFinished`.
    int32_t site;
    Instruction instruction;
    int32_t variant;
    std::vector<Copy> copies;
    /// A warp's are kept by its first lane.
    std::vector<Operand> productOperands;
  };

  /// Of the threads that have met at a barrier of the block.
  void passBarrier(std::span<Lane> all);
  /// Until it has finished or reached a barrier.
  void runWarp(std::span<Lane> lanes);
  void executeTogether(std::span<Lane> lanes);
  void loadMatrices(const Warp &warp, int count, bool transposed);
  void multiplyInWarpgroup(const Warp &warp, Lane &first);
  /// Gives a warp's lanes their part of eight rows of 16 bytes, as register `number`.
  void readOperand(const Warp &warp, Lane &first, uint64_t descriptor, int row, int chunk,
                   int number);
  void waitForProducts(Lane &first, int64_t groupsLeft);

  // These run on a lane's fiber.
  static void enter(void *lane);
  static void *translate(Thread *, Pointer, int32_t bytes, int32_t alignment, Access);
  static void execute(Thread *, Instruction, int32_t variant, int32_t site);
  /// Ends the block, since an exception cannot pass through generated code.
  [[noreturn]] void stop(Lane &lane);
  std::byte *locate(Pointer pointer, int32_t bytes, int32_t alignment, Access access);
  /// Checks an access to global memory against the kernel ahead, and counts it.
  void noteGlobal(Lane &lane, Pointer pointer, int32_t bytes, Access access);
  std::byte *locateInCluster(Pointer pointer, int32_t bytes, int32_t alignment, Access access);
  int64_t sharedOffset(Pointer pointer, int32_t bytes, int32_t alignment);
  /// False for an instruction that the lane cannot run alone.
  bool executeAlone(Lane &lane, const void *caller);
  void bound(Pointer pointer, int64_t bytes);
  void startCopy(Lane &lane, const void *caller);
  void landCopies(Lane &lane, int64_t groupsLeft);

  const Launch *launch = nullptr;
  int32_t block = 0;
  bool isReversed = false;
  /// Empty until all its blocks are known to have started.
  std::span<Multiprocessor> cluster;
  /// Whether all that was written before the last barrier had been published to products.
  bool isPublished = false;
  /// Of global memory: writes before a barrier, and a count, that no fence has followed.
  bool hasUnfencedWrites = false, hasUnfencedCount = false;
  std::vector<Lane> lanes;
  std::unique_ptr<std::byte[]> stacks;
  Fiber scheduler;
  std::vector<uint64_t> parameters;
  std::vector<Region> regions;
  std::vector<std::byte> sharedMemory;
  RaceDetector races;
  BankAudit banks;
  std::exception_ptr failure;
  int culprit = 0;
};

} // namespace kiln::simulator
