// The process's one set of threads that help with parallel loops.
#pragma once

#include "lib/Runtime/Base/Threads.h"

namespace kiln::runtime {

/// What a worker is asked to do.
class alignas(kIsolated) Errand {
public:
  /// `rank` is the worker's. It should return once that is not below `cores::spare()`.
  virtual void run(int rank) noexcept = 0;

protected:
  ~Errand() = default;
};

/// It starts with its first offer. After an errand it spins, then sleeps, and at last it ends.
///
/// All that the offering thread wrote before an offer is visible to the errand, and all that the
/// errand wrote is visible once `recall` has succeeded or `has` is false.
class alignas(kIsolated) Worker {
public:
  static constexpr int kMost = 1023;

  static Worker &ranked(int rank);
  /// Ends the threads of those that have no errand.
  static void dismissIdle();

  /// False if it has another errand.
  bool offer(Errand &errand);
  bool has(const Errand &errand) const;
  /// Takes the errand back if it has not begun, and otherwise waits for its end. So a loop never
  /// waits for a thread to arrive. False if it is still under way after some milliseconds.
  bool recall(const Errand &errand);

private:
  void start();
  void serve();
  Errand *awaitOffer();

  /// A state, or the address of an errand with flags in its low bits.
  std::atomic<uintptr_t> mailbox = 0;
  BackgroundThread thread;
};

} // namespace kiln::runtime
