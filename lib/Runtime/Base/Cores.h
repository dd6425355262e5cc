// Shares the process's cores among its calls. Each running call has one, for the thread that made
// it, and workers have those that are left.
#pragma once

#include "lib/Runtime/Base/Threads.h"

namespace kiln::runtime::cores {

/// Counts the calling thread's `usableCpus()` among the process's, and gives how many of those it
/// can keep busy under a cgroup's quota.
int adoptCallersCpus();
/// Starts the count afresh.
void forgetCpus();
CpuSet cpus();
int count();

/// A number that changes whenever a call takes or leaves a core.
uint64_t occupancy();
/// The workers that may run now. They are the first so many.
int spare();
/// How many of a call's `threads` may run now, its own among them.
int shareOf(int threads);
/// Whether any call waits for a core.
bool areWanted();

/// A call's claim to a core. Calls that find none free get one in about the order of their coming.
class Claim {
public:
  /// Waits for a core, unless `givesUp()`, which is asked after each `nudge`.
  template <typename Predicate>
  void take(int threads, Predicate givesUp) noexcept {
    if (!tryTake(threads))
      wait(givesUp);
  }

  /// At the end of a call. A thread that makes calls back to back keeps its turn for a while,
  /// since a change of threads takes longer than a short call does.
  void leave() noexcept;
  /// Lets the first waiting call have the core. Any thread may do that.
  void handOver() noexcept;

  /// Waits behind the others for the core that was handed over.
  template <typename Predicate>
  void wait(Predicate givesUp) noexcept {
    for (enqueue();;) {
      uint32_t seen = bell.load();
      if (!(seen & kQueued))
        return beginTurn();
      if (givesUp())
        return withdraw();
      doze(seen);
    }
  }

  /// Any thread may call it, and so may a signal handler.
  void nudge() noexcept;
  bool isHeld() const { return holds.load(); }
  /// In the child of a `fork`, which starts with every core free.
  void forget() noexcept;

private:
  static constexpr uint32_t kQueued = 1, kNudge = 2;

  bool tryTake(int threads) noexcept;
  bool giveBack() noexcept;
  void enqueue() noexcept;
  void doze(uint32_t seen) noexcept;
  void withdraw() noexcept;
  static void beginTurn() noexcept;
  static void serveQueue() noexcept;
  // These two need the lock.
  void dequeue() noexcept;
  static Claim &chooseNext() noexcept;

  /// What it adds to the `occupancy`.
  std::atomic<uint64_t> weight = 0;
  std::atomic<bool> holds = false;
  /// Whether it is in the queue, and above that bit, a count of nudges.
  std::atomic<uint32_t> bell = 0;
  Claim *next = nullptr;
  /// Where its thread went to sleep.
  std::atomic<int> cpu = 0;
  /// Once it is first in the queue, when it can no longer be passed over.
  std::optional<Clock::time_point> servedBy;
};

} // namespace kiln::runtime::cores
