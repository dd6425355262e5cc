// Lets a call be stopped, and makes it take turns with other calls.
#pragma once

#include "lib/Runtime/Abi.h"
#include "lib/Runtime/Base/Cores.h"

namespace kiln::runtime {

/// Follows the calls of one context. Other threads raise flags on it, and the call's own threads
/// look at those in `poll`.
class Watch {
public:
  /// `alarm` is that of the model's code, or null.
  explicit Watch(abi::Alarm *alarm = nullptr) : alarm(alarm) {}

  /// Throws unless `seconds` is positive, or 0 for none.
  void setTimeout(double seconds);
  /// The calling thread asks this a few dozen times a second during a call, which true cancels.
  void setInterruption(bool (*isInterrupted)()) {
    interruption.store(isInterrupted, std::memory_order_relaxed);
  }
  bool hasInterruption() const { return interruption.load(std::memory_order_relaxed); }
  /// Any thread may call it, and so may a signal handler.
  void cancel() noexcept { raise(kCancelled, state.load()); }

  //===-- For the threads of a call

  /// Lasts as long as the call.
  class Call {
  public:
    explicit Call(Watch &watch);
    Call(const Call &) = delete;
    ~Call();
    /// Waits for one, unless the call is stopped first, or is within a call that has one.
    void takeCore(int threads) noexcept;

  private:
    Watch &watch;
    Watch *outer;
  };

  /// Whether the call is stopped. The calling thread may lose its core here for a while.
  bool poll() noexcept { return (state.load(std::memory_order_relaxed) & kAlerts) && attend(); }
  /// Throws if the call is stopped, or past its timeout.
  void check() {
    if (deadline.load(std::memory_order_relaxed) != kNever)
      checkClock(state.load());
    if (poll()) [[unlikely]]
      reportStop();
  }
  /// As `check`, but asks the interruption, which there must be, even if that is not due.
  void checkInterruption();
  /// Runs code that may block, and so gives the core to a waiting call unless it is quick. The next
  /// `poll` takes one again. `duration` is how long it took last time, and is updated.
  template <typename Code>
  void runForeign(Clock::duration &duration, Code code) {
    if (duration > kQuick)
      offerCore(state.load());
    Clock::time_point start = Clock::now();
    isInForeignCode.store(true, std::memory_order_relaxed);
    code();
    isInForeignCode.store(false, std::memory_order_relaxed);
    duration = Clock::now() - start;
  }
  /// Makes this the watch that `pollCurrent` polls on a worker.
  void attachWorker() noexcept;
  /// The `abi::Alarm`'s function.
  static int64_t pollCurrent();

  //===-- For those who look after the context

  /// As a mutex, which a call holds too. `lock` must not be used during a call.
  bool try_lock() noexcept; // NOLINT(readability-identifier-naming)
  void lock() noexcept;
  void unlock() noexcept { state.fetch_and(~kLocked); }

  bool isInCall() const { return state.load() & kInCall; }
  static constexpr std::chrono::milliseconds kTick{10};
  /// One thread calls it every `kTick`. Whether there has been a call since the last.
  bool tick() noexcept;
  /// In the child of a `fork`: a call that another thread was making is over.
  void forgetOtherThreads() noexcept;
  /// Once all watches have done that: stops this thread's call, whose workers' tasks are lost.
  void stopAfterFork() noexcept { raise(kForked, state.load()); }

private:
  enum : uint32_t {
    kInCall = 1,
    kLocked = 2,
    kCancelled = 4,
    kTimedOut = 8,
    kInterruptionIsDue = 16,
    kTurnIsOver = 32,
    kForked = 64,
    /// The bits from here up count the calls.
    kNextCall = 128,
    kStopped = kCancelled | kTimedOut | kForked,
    kAlerts = kStopped | kInterruptionIsDue | kTurnIsOver,
  };
  static constexpr Clock::time_point kNever = Clock::time_point::max();
  /// Code that takes less is not worth a change of threads.
  static constexpr std::chrono::milliseconds kQuick{1};

  /// Does nothing unless the call that was under way in `seen` still is.
  void raise(uint32_t alert, uint32_t seen) noexcept;
  /// Whether any of `flags` was set.
  bool clear(uint32_t flags) noexcept;
  void sound(int64_t change) noexcept;
  void checkClock(uint32_t seen) noexcept;
  /// Gives the core to a waiting call, if there is one, until the next `poll`.
  void offerCore(uint32_t seen) noexcept;
  bool attend() noexcept;
  /// Asks the interruption if that is due. Whether the call is stopped.
  bool givesUp() noexcept;
  [[noreturn]] void reportStop() const;

  std::atomic<uint32_t> state = 0;
  abi::Alarm *const alarm;
  double timeout = 0;
  std::atomic<Clock::time_point> deadline = kNever;
  std::atomic<bool (*)()> interruption = nullptr;
  std::atomic<bool> isInForeignCode = false;
  pthread_t caller = {};
  cores::Claim core;

  // These are `tick`'s: the call that it last saw, and ticks since then.
  uint32_t seenCall = 0;
  int64_t age = 0, withCore = 0, unanswered = 0;
};

} // namespace kiln::runtime
