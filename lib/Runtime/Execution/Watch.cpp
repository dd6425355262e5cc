#include "lib/Runtime/Execution/Watch.h"

#include "lib/Runtime/Base/Error.h"

#include <cstdio>
#include <thread>
#include <utility>

namespace kiln::runtime {

/// In ticks. A call keeps its core this long before it takes turns, so that most calls end, and
/// free their memory, before others begin.
static constexpr int64_t kFirstTurn = 10;
/// A call that has not looked for so long is in foreign code, which may be waiting for another
/// call.
static constexpr int64_t kMostUnanswered = 5;
static constexpr int64_t kBetweenInterruptions = 4;
/// A longer timeout might overflow the clock.
static constexpr double kForever = 1e9;

/// The innermost call that this thread has a part in.
static thread_local Watch *current = nullptr;

static std::string formatSeconds(double seconds) {
  char text[32];
  std::snprintf(text, sizeof text, "%g s", seconds);
  return text;
}

void Watch::setTimeout(double seconds) {
  if (!(seconds >= 0))
    throw Error(Cause::InvalidArgument, "a timeout cannot be ", formatSeconds(seconds));
  timeout = seconds < kForever ? seconds : 0;
  deadline = kNever;
}

Watch::Call::Call(Watch &watch) : watch(watch) {
  if (watch.timeout)
    watch.deadline.store(Clock::now() + std::chrono::ceil<Clock::duration>(
                                            std::chrono::duration<double>(watch.timeout)),
                         std::memory_order_relaxed);
  for (uint32_t seen = watch.state.load(std::memory_order_relaxed);; std::this_thread::yield()) {
    if (seen & kInCall)
      throw Error(Cause::InvalidArgument, "the context is in the middle of another run");
    seen &= ~kLocked;
    if (watch.state.compare_exchange_strong(seen, (seen + kNextCall) | kInCall))
      break;
  }
  watch.caller = pthread_self();
  outer = std::exchange(current, &watch);
}

Watch::Call::~Call() {
  current = outer;
  watch.core.leave();
  watch.clear(kInCall | kAlerts);
}

void Watch::Call::takeCore(int threads) noexcept {
  if (!outer)
    watch.core.take(threads, [&] { return watch.givesUp(); });
}

void Watch::attachWorker() noexcept { current = this; }

int64_t Watch::pollCurrent() { return current && current->poll(); }

bool Watch::try_lock() noexcept {
  uint32_t seen = state.load();
  return !(seen & (kInCall | kLocked)) && state.compare_exchange_strong(seen, seen | kLocked);
}

void Watch::lock() noexcept {
  while (!try_lock())
    std::this_thread::yield();
}

void Watch::raise(uint32_t alert, uint32_t seen) noexcept {
  uint32_t call = seen / kNextCall;
  do {
    if (!(seen & kInCall) || seen / kNextCall != call || (seen & (alert | kStopped)))
      return;
  } while (!state.compare_exchange_weak(seen, seen | alert));
  if (!(seen & kAlerts))
    sound(1);
  core.nudge();
}

bool Watch::clear(uint32_t flags) noexcept {
  uint32_t seen = state.fetch_and(~flags);
  if ((seen & kAlerts) && !(seen & ~flags & kAlerts))
    sound(-1);
  return seen & flags;
}

/// The alarm counts the calls that have an alert, in all contexts of a model.
void Watch::sound(int64_t change) noexcept {
  if (alarm)
    std::atomic_ref(alarm->raised) += change;
}

void Watch::checkClock(uint32_t seen) noexcept {
  if (Clock::now() >= deadline.load(std::memory_order_relaxed))
    raise(kTimedOut, seen);
}

void Watch::checkInterruption() {
  if (!(state.load() & kStopped) && interruption.load()())
    cancel();
  check();
}

void Watch::offerCore(uint32_t seen) noexcept {
  if (!cores::areWanted() || !core.isHeld())
    return;
  core.handOver();
  raise(kTurnIsOver, seen);
}

bool Watch::attend() noexcept {
  if (pthread_equal(pthread_self(), caller) && !givesUp() && clear(kTurnIsOver)) {
    core.handOver();
    core.wait([&] { return givesUp(); });
  }
  return state.load() & kStopped;
}

bool Watch::givesUp() noexcept {
  if (!(state.load() & kStopped) && clear(kInterruptionIsDue) && interruption.load()())
    cancel();
  return state.load() & kStopped;
}

void Watch::reportStop() const {
  if (state.load() & kForked)
    throw Error(Cause::Cancelled,
                "the process forked in the middle of the call, which goes on only in the parent");
  if (state.load() & kCancelled)
    throw Error(Cause::Cancelled, "the call was cancelled");
  throw Error(Cause::TimedOut, "the call timed out: its timeout is ", formatSeconds(timeout));
}

bool Watch::tick() noexcept {
  uint32_t seen = state.load();
  bool isNew = std::exchange(seenCall, seen / kNextCall) != seen / kNextCall;
  if (isNew)
    age = withCore = unanswered = 0;
  if (!(seen & kInCall))
    return isNew;
  checkClock(seen);
  if (++age % kBetweenInterruptions == 0 && interruption.load())
    raise(kInterruptionIsDue, seen);
  bool hasCore = core.isHeld();
  withCore += hasCore;
  unanswered = seen & (kTurnIsOver | kStopped) ? unanswered + 1 : 0;
  if (hasCore && unanswered > kMostUnanswered)
    core.handOver();
  else if (isInForeignCode.load(std::memory_order_relaxed))
    offerCore(seen);
  else if (hasCore && withCore > kFirstTurn && cores::areWanted())
    raise(kTurnIsOver, seen);
  return true;
}

void Watch::forgetOtherThreads() noexcept {
  core.forget();
  bool isOwn = isInCall() && pthread_equal(pthread_self(), caller);
  state &= isOwn ? ~kAlerts : ~(kAlerts | kInCall | kLocked);
  if (alarm)
    alarm->raised = 0;
}

} // namespace kiln::runtime
