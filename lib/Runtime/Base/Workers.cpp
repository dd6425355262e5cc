#include "lib/Runtime/Base/Workers.h"

#include "lib/Runtime/Base/Cores.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <span>
#include <thread>

namespace kiln::runtime {
namespace {

using namespace std::chrono_literals;
using enum std::memory_order;

/// A waiting thread spins, then offers its core to others between looks, then sleeps.
constexpr auto kYieldAfter = 20us;
constexpr auto kSleepAfter = 1ms;
constexpr auto kEndAfter = 2s;
constexpr auto kLongestRecall = 5ms;

enum State : uintptr_t { kAbsent = 0, kIdle = 4, kAsleep = 8, kDismissed = 12 };
enum Flag : uintptr_t { kBegun = 1, kAwaited = 2 };

uintptr_t addressOf(const Errand &errand) { return reinterpret_cast<uintptr_t>(&errand); }
uintptr_t errandIn(uintptr_t mail) { return mail & ~uintptr_t(alignof(Errand) - 1); }

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  // Most cores do nothing for `yield`.
  asm volatile("isb");
#endif
}

class Spinner {
public:
  /// Waits a moment. False once it is time to sleep, or no longer `isWelcome` to a core.
  template <typename Predicate>
  bool pause(Predicate isWelcome) {
    relax();
    if (++spins % 32)
      return true;
    Clock::time_point now = Clock::now();
    start = start.value_or(now);
    if (now - *start <= kYieldAfter)
      return true;
    if (now - *start > kSleepAfter || !isWelcome())
      return false;
    std::this_thread::yield();
    return true;
  }

private:
  unsigned spins = 0;
  std::optional<Clock::time_point> start;
};

constinit Worker workers[Worker::kMost];
/// Guards each worker's thread, and the count of the first workers that may have one.
std::mutex startsAndEnds;
int everStarted = 0;

// A child has none of the threads.
[[maybe_unused]] const int kHandlesForks = pthread_atfork(nullptr, nullptr, [] {
  std::construct_at(&startsAndEnds);
  int touched = std::clamp(cores::count() - 1, everStarted, Worker::kMost);
  for (Worker &worker : std::span(workers).first(touched))
    std::construct_at(&worker);
});

} // namespace

Worker &Worker::ranked(int rank) { return workers[rank]; }

void Worker::dismissIdle() {
  std::lock_guard lock(startsAndEnds);
  for (Worker &worker : std::span(workers).first(everStarted)) {
    uintptr_t seen = worker.mailbox.load();
    while (!errandIn(seen) && !worker.mailbox.compare_exchange_weak(seen, kDismissed)) {
    }
    if (errandIn(seen))
      continue;
    wakeAll(&worker.mailbox);
    worker.thread.join();
    worker.mailbox = kAbsent;
  }
}

bool Worker::offer(Errand &errand) {
  uintptr_t seen = kIdle;
  while (!mailbox.compare_exchange_weak(seen, addressOf(errand), acq_rel, relaxed))
    if (errandIn(seen) || seen == kDismissed)
      return false;
  if (seen == kAsleep)
    wakeAll(&mailbox);
  if (seen == kAbsent)
    start();
  return true;
}

/// If the system allows no more threads, its errands are recalled before they begin.
void Worker::start() {
  CpuSet cpus = cores::cpus();
  std::lock_guard lock(startsAndEnds);
  everStarted = std::max(everStarted, int(this - workers) + 1);
  thread.join();
  auto body = [](void *self) -> void * {
    static_cast<Worker *>(self)->serve();
    return nullptr;
  };
  thread.start("kiln-worker", cpus, body, this);
}

bool Worker::has(const Errand &errand) const {
  return errandIn(mailbox.load(acquire)) == addressOf(errand);
}

bool Worker::recall(const Errand &errand) {
  uintptr_t offered = addressOf(errand);
  for (Spinner spinner;;) {
    uintptr_t seen = mailbox.load(acquire);
    if (errandIn(seen) != offered ||
        (seen == offered && mailbox.compare_exchange_strong(seen, kIdle, relaxed)))
      return true;
    if (!(seen & kAwaited) && spinner.pause([] { return true; }))
      continue;
    // The failed exchange above reloads `seen`, by when the errand may have begun and ended.
    if (errandIn(seen) == offered &&
        mailbox.compare_exchange_strong(seen, seen | kAwaited, relaxed))
      sleepWhile(&mailbox, uint32_t(seen | kAwaited), kLongestRecall);
    return !has(errand);
  }
}

void Worker::serve() {
  while (Errand *errand = awaitOffer()) {
    errand->run(int(this - workers));
    bool hasCore = this - workers < cores::spare();
    if (mailbox.exchange(hasCore ? kIdle : kAsleep, release) & kAwaited)
      wakeAll(&mailbox);
  }
}

Errand *Worker::awaitOffer() {
  for (Spinner spinner;;) {
    uintptr_t seen = mailbox.load(relaxed);
    if (seen == kDismissed)
      return nullptr;
    if (errandIn(seen)) {
      if (mailbox.compare_exchange_strong(seen, seen | kBegun, acquire, relaxed))
        return reinterpret_cast<Errand *>(seen);
      spinner = {};
      continue;
    }
    if (seen == kIdle && (spinner.pause([&] { return this - workers < cores::spare(); }) ||
                          !mailbox.compare_exchange_strong(seen, kAsleep, relaxed)))
      continue;
    seen = kAsleep;
    if (!sleepWhile(&mailbox, kAsleep, kEndAfter) &&
        mailbox.compare_exchange_strong(seen, kAbsent, relaxed))
      return nullptr;
    spinner = {};
  }
}

} // namespace kiln::runtime
