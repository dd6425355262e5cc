// Runs the blocks of a kernel, one at a time, and holds them to the hardware's rules.
#pragma once

#include "lib/Runtime/Simulator/BankAudit.h"
#include "lib/Runtime/Simulator/Fiber.h"
#include "lib/Runtime/Simulator/RaceDetector.h"
#include "lib/Runtime/Simulator/WarpInstructions.h"

#include <exception>
#include <memory>

namespace kiln::simulator {

/// The memory that a kernel may reach through one pointer.
struct Region {
  std::byte *base = nullptr;
  int64_t size = 0;
  bool isWritable = false;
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
};

/// Each thread is a fiber, which runs until it meets an instruction that needs other threads.
class Multiprocessor {
public:
  /// Throws for a violation, saying which thread made it.
  void run(const Launch &launch, int32_t block);

private:
  struct Copy {
    int64_t offset;
    const std::byte *source;
    int32_t bytes, sourceBytes;
    int64_t group;
  };

  struct Lane : Thread {
    Multiprocessor *owner;
    Fiber fiber;
    /// The next lane of the warp, or the scheduler after the last.
    Fiber *next;
    /// Where it waits: a site, or `kFinished`.
    int32_t site;
    Instruction instruction;
    int32_t variant;
    std::vector<Copy> copies;
    int64_t committedGroups;
  };

  void prepare(int32_t block);
  /// Until it has finished or reached a barrier.
  void runWarp(std::span<Lane> lanes);
  void executeTogether(std::span<Lane> lanes);
  void loadMatrices(const Warp &warp, int count, bool transposed);

  // These run on a lane's fiber.
  static void enter(void *lane);
  static void *translate(Thread *, Pointer, int32_t bytes, int32_t alignment, Access);
  static void execute(Thread *, Instruction, int32_t variant, int32_t site);
  /// Ends the block, since an exception cannot pass through generated code.
  [[noreturn]] void stop(Lane &lane);
  std::byte *locate(Pointer pointer, int32_t bytes, int32_t alignment, Access access);
  int64_t sharedOffset(Pointer pointer, int32_t bytes, int32_t alignment);
  /// False for an instruction that the lane cannot run alone.
  bool executeAlone(Lane &lane, const void *caller);
  void bound(Pointer pointer, int64_t bytes);
  void startCopy(Lane &lane, const void *caller);
  void landCopies(Lane &lane, int64_t groupsLeft);

  const Launch *launch = nullptr;
  bool isReversed = false;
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
