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
/// core is kept for it. It hands that on just before it sleeps, once it has had it for `kTurn`.
constexpr auto kPromptly = 200us;
constexpr auto kTurn = 10ms;
/// If it stays away for two looks instead, it loses the core, and for a while that favour.
constexpr auto kLookEvery = 2ms;
constexpr auto kDistrustFor = 500ms;
/// How long later calls may go before the first in the queue.
constexpr auto kPassedOverFor = 50ms;
constexpr auto kQuotaLasts = 1s;

/// In its low half, the calls that hold a core. In its high half, the threads that they ask for.
alignas(kIsolated) std::atomic<uint64_t> occupied = 0;
alignas(kIsolated) std::atomic<int> total = 1;
/// The one waiting call that looks for free cores on behalf of all. Null if none waits.
std::atomic<Claim *> lookout = nullptr;

/// The cores that are kept for threads, counted by the look that they came after.
class alignas(kIsolated) KeptCores {
public:
  int count() const {
    Counts now = counts.load();
    return now.recent + now.older;
  }

  /// Gives a ticket for `redeem`.
  uint32_t add() {
    return update([](Counts &each) { ++each.recent; }).look;
  }

  /// False if it has lapsed.
  bool redeem(uint32_t ticket) {
    auto takeOne = [&](Counts &each) {
      if (each.look - ticket < 2)
        --(each.look == ticket ? each.recent : each.older);
    };
    return update(takeOne).look - ticket < 2;
  }

  void age() {
    update([](Counts &each) { each = {each.look + 1, 0, each.recent}; });
  }

private:
  struct alignas(8) Counts {
    uint32_t look;
    uint16_t recent, older;
  };

  template <typename Change>
  Counts update(Change change) {
    for (Counts seen = counts.load();;) {
      Counts changed = seen;
      change(changed);
      if (counts.compare_exchange_weak(seen, changed))
        return changed;
    }
  }

  std::atomic<Counts> counts = Counts{};
} kept;

/// Guards what follows, and changes to `total` and `lookout`.
alignas(kIsolated) std::mutex mutex;
Claim *queue = nullptr;
CpuSet adopted;
int quota = INT_MAX;
Clock::time_point quotaExpires;

thread_local struct {
  Clock::time_point lastLeft, turnEnds, trustedFrom;
  /// For the core that is kept for it.
  std::optional<uint32_t> ticket;
  bool isPrompt, hasWaited;
} caller;

int callsIn(uint64_t occupancy) { return int(uint32_t(occupancy)); }

bool tryOccupy(uint64_t weight, int notFree = 0) {
  uint64_t seen = occupied.load(std::memory_order_relaxed);
  while (callsIn(seen) + notFree < count())
    if (occupied.compare_exchange_weak(seen, seen + weight))
      return true;
  return false;
}

/// While calls wait, only a thread in its turn goes before them.
bool tryOccupyKeptCore(uint64_t weight) {
  Clock::time_point now = Clock::now();
  bool isTaken = caller.ticket && now < caller.turnEnds && tryOccupy(weight);
  if (caller.ticket && !kept.redeem(*std::exchange(caller.ticket, std::nullopt)))
    caller.trustedFrom = now + kDistrustFor;
  caller.isPrompt = now - caller.lastLeft < kPromptly && now >= caller.trustedFrom;
  return isTaken;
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
  bool isTaken = caller.ticket || areWanted() ? tryOccupyKeptCore(own) : tryOccupy(own);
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
  bool isKept = areWanted() && isHeld() && std::exchange(caller.isPrompt, false);
  if (isKept)
    caller.ticket = kept.add();
  if (!giveBack() || !areWanted())
    return;
  if (!isKept)
    serveQueue();
  // Only now, since the woken thread may have had this one's CPU for a while.
  caller.lastLeft = Clock::now();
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
    servedBy.reset();
    bell |= kQueued;
    if (!lookout)
      lookout = this;
  }
  serveQueue();
}

void Claim::doze(uint32_t seen) noexcept {
  cpu = sched_getcpu();
  if (sleepWhile(&bell, seen, lookout == this ? std::optional(kLookEvery) : std::nullopt))
    return;
  kept.age();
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
  Clock::time_point now = Clock::now();
  queue->servedBy = queue->servedBy.value_or(now + kPassedOverFor);
  if (now < queue->servedBy)
    for (auto [each, here] = std::pair(queue, sched_getcpu()); each; each = each->next)
      if (each->cpu == here)
        return *each;
  return *queue;
}

void Claim::serveQueue() noexcept {
  for (std::unique_lock lock(mutex); queue; lock.lock()) {
    Claim &chosen = chooseNext();
    if (!tryOccupy(chosen.weight.load(std::memory_order_relaxed), kept.count()))
      return;
    chosen.holds = true;
    const void *word = &chosen.bell;
    chosen.dequeue();
    // The woken thread may take this one's CPU.
    lock.unlock();
    wakeAll(word);
    if (callsIn(occupancy()) + kept.count() >= count())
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
