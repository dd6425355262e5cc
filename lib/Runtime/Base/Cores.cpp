#include "lib/Runtime/Base/Cores.h"

#include "lib/Runtime/Base/ThreadCount.h"

#include <algorithm>
#include <climits>
#include <memory>
#include <mutex>
#include <sched.h>
#include <utility>

namespace kiln::runtime::cores {
namespace {

using namespace std::chrono_literals;

/// While calls wait, a thread that came back within `kPromptly` is expected to do so again, and its
/// core is kept for it. It hands that on just before it sleeps, once it has had it for `kTurn`. If
/// it stays away instead, the lookout finds the core.
constexpr auto kPromptly = 200us;
constexpr auto kTurn = 4ms;
constexpr auto kLookEvery = 2ms;
constexpr auto kLookFor = 100ms;
constexpr auto kQuotaLasts = 1s;

/// In its low half, the calls that hold a core. In its high half, the threads that they ask for.
alignas(kIsolated) std::atomic<uint64_t> occupied = 0;
alignas(kIsolated) std::atomic<int> total = 1;
/// The one waiting call that looks for free cores on behalf of all. Null if none waits.
std::atomic<Claim *> lookout = nullptr;
/// When a core was last kept for a thread.
alignas(kIsolated) std::atomic<Clock::time_point> lastKept;

/// Guards what follows, and changes to `total` and `lookout`.
alignas(kIsolated) std::mutex mutex;
Claim *queue = nullptr;
CpuSet adopted;
int quota = INT_MAX;
Clock::time_point quotaExpires;

thread_local struct {
  Clock::time_point lastLeft, turnEnds;
  bool isPrompt, hasWaited;
} caller;

int callsIn(uint64_t occupancy) { return int(uint32_t(occupancy)); }

bool tryOccupy(uint64_t weight) {
  uint64_t seen = occupied.load(std::memory_order_relaxed);
  while (callsIn(seen) < count())
    if (occupied.compare_exchange_weak(seen, seen + weight))
      return true;
  return false;
}

[[maybe_unused]] const int kHandlesForks = pthread_atfork(nullptr, nullptr, [] {
  std::construct_at(&mutex);
  occupied = 0;
  lookout = queue = nullptr;
  // A child often moves to CPUs of its own.
  adopted.reset();
});

} // namespace

int adoptCallersCpus() {
  CpuSet own = usableCpus();
  std::lock_guard lock(mutex);
  if (Clock::time_point now = Clock::now(); now >= quotaExpires) {
    quota = cgroupCpuLimit().value_or(INT_MAX);
    quotaExpires = now + kQuotaLasts;
  }
  total = std::clamp<int>((adopted |= own).count(), 1, quota);
  return std::clamp<int>(own.count(), 1, quota);
}

void forgetCpus() {
  std::lock_guard lock(mutex);
  adopted.reset();
}

CpuSet cpus() {
  if (std::lock_guard lock(mutex); adopted.any())
    return adopted;
  adoptCallersCpus();
  std::lock_guard lock(mutex);
  return adopted;
}

int count() { return total.load(std::memory_order_relaxed); }

uint64_t occupancy() { return occupied.load(std::memory_order_relaxed); }

int spare() {
  // A free core is then only between two calls.
  return areWanted() ? 0 : std::max(count() - std::max(callsIn(occupancy()), 1), 0);
}

int shareOf(int threads) {
  int asked = int(occupancy() >> 32), most = std::min(threads, spare() + 1);
  return asked <= count() ? most : std::min(most, (count() * threads + asked - 1) / asked);
}

bool areWanted() { return lookout.load(); }

bool Claim::tryTake(int threads) noexcept {
  uint64_t own = uint64_t(threads) << 32 | 1;
  weight.store(own, std::memory_order_relaxed);
  if (areWanted()) {
    Clock::time_point now = Clock::now();
    caller.isPrompt = now - caller.lastLeft < kPromptly;
    if (now >= caller.turnEnds)
      return false;
  }
  bool isTaken = tryOccupy(own);
  holds.store(isTaken, std::memory_order_release);
  return isTaken;
}

bool Claim::giveBack() noexcept {
  bool wasHeld = holds.exchange(false);
  if (wasHeld)
    occupied.fetch_sub(weight.load(std::memory_order_relaxed));
  return wasHeld;
}

void Claim::leave() noexcept {
  if (!giveBack() || !areWanted())
    return;
  caller.lastLeft = Clock::now();
  if (!caller.isPrompt)
    return serveQueue();
  // The lookout may have stopped looking.
  if (caller.lastLeft - lastKept.exchange(caller.lastLeft) < kLookFor / 2)
    return;
  std::lock_guard lock(mutex);
  if (lookout)
    lookout.load()->nudge();
}

void Claim::handOver() noexcept {
  giveBack();
  serveQueue();
}

void Claim::enqueue() noexcept {
  // A thread that is bound to a CPU which no other uses brings a core with it.
  if (!std::exchange(caller.hasWaited, true))
    adoptCallersCpus();
  {
    std::lock_guard lock(mutex);
    Claim **end = &queue;
    while (*end)
      end = &(*end)->next;
    *end = this;
    next = nullptr;
    cpu = sched_getcpu();
    passedOver = 0;
    bell |= kQueued;
    if (!lookout)
      lookout = this;
  }
  serveQueue();
}

void Claim::doze(uint32_t seen) noexcept {
  auto keptFor = [] { return Clock::now() - lastKept.load(); };
  cpu = sched_getcpu();
  if (lookout != this)
    sleepWhile(&bell, seen, std::nullopt);
  else if (!sleepWhile(&bell, seen, keptFor() < kLookFor ? kLookEvery : kLookFor) &&
           keptFor() > kPromptly)
    serveQueue();
}

void Claim::withdraw() noexcept {
  std::lock_guard lock(mutex);
  if (bell & kQueued)
    dequeue();
}

void Claim::beginTurn() noexcept { caller.turnEnds = Clock::now() + kTurn; }

void Claim::dequeue() noexcept {
  Claim **place = &queue;
  while (*place != this)
    place = &(*place)->next;
  *place = next;
  if (lookout == this) {
    // The last will wait longest.
    Claim *last = queue;
    while (last && last->next)
      last = last->next;
    lookout = last;
    if (last)
      last->nudge();
  }
  // From here on, its owner may go on and free it.
  bell &= ~kQueued;
}

/// Where no CPU is idle, Linux wakes a thread on the one that it slept on. Unless that is this one,
/// which is about to be free, the thread would wait behind another call while this CPU idles.
Claim &Claim::chooseNext() noexcept {
  if (queue->passedOver < 2 * count())
    for (auto [each, here] = std::pair(queue, sched_getcpu()); each; each = each->next)
      if (each->cpu == here)
        return *each;
  return *queue;
}

void Claim::serveQueue() noexcept {
  for (std::unique_lock lock(mutex); queue; lock.lock()) {
    Claim &chosen = chooseNext();
    if (!tryOccupy(chosen.weight.load(std::memory_order_relaxed)))
      return;
    ++queue->passedOver;
    chosen.holds = true;
    const void *word = &chosen.bell;
    chosen.dequeue();
    // The woken thread may take this one's CPU.
    lock.unlock();
    wakeAll(word);
    if (callsIn(occupancy()) >= count())
      return;
  }
}

void Claim::nudge() noexcept {
  if (bell.fetch_add(kNudge) & kQueued)
    wakeAll(&bell);
}

void Claim::forget() noexcept {
  holds = false;
  bell = 0;
}

} // namespace kiln::runtime::cores
