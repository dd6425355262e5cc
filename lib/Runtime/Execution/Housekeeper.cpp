#include "lib/Runtime/Execution/Housekeeper.h"

#include "lib/Runtime/Base/Workers.h"
#include "lib/Runtime/Execution/Context.h"

#include <algorithm>
#include <mutex>

namespace kiln::runtime::housekeeper {
namespace {

/// Memory goes once a whole period has passed without its use.
constexpr int kTicksPerPeriod = 100;

std::atomic<bool> isAwake = false;
/// Moves on to dismiss the thread, which sleeps on it.
std::atomic<uint32_t> generation = 0;

/// Guards what follows, and changes to what is above.
std::mutex mutex;
BackgroundThread thread;
/// Never destroyed, since the thread may outlast `main`.
std::vector<Context *> &contexts() {
  static auto &all = *new std::vector<Context *>;
  return all;
}

void shrinkAll() {
  for (Context *context : contexts())
    context->shrinkWhenIdle();
  shrinkSharedWorkspaces();
}

bool tickAll() {
  bool hasSeenCall = false;
  for (Context *context : contexts())
    hasSeenCall |= context->watch().tick();
  return hasSeenCall;
}

/// Gives back all that can be, unless a call is under way. One that begins later finds that there
/// is no thread, and starts another.
bool tryToRetire() {
  bool wasAwake = isAwake.exchange(false);
  bool isNeeded =
      std::ranges::any_of(contexts(), [](Context *each) { return each->watch().isInCall(); });
  // The first forgets what was needed.
  shrinkAll();
  shrinkAll();
  isAwake = isNeeded && wasAwake;
  return !isNeeded;
}

void *keepHouse(void *argument) {
  uint32_t own = reinterpret_cast<uintptr_t>(argument);
  for (int64_t tick = 1, lastCall = 0;; ++tick) {
    sleepWhile(&generation, own, Watch::kTick);
    std::lock_guard lock(mutex);
    if (generation != own)
      return nullptr;
    if (tickAll())
      lastCall = tick;
    if (tick % kTicksPerPeriod)
      continue;
    if (tick - lastCall < kTicksPerPeriod)
      shrinkAll();
    else if (tryToRetire())
      return nullptr;
  }
}

void retireNow(std::unique_lock<std::mutex> lock) {
  if (!tryToRetire())
    return;
  ++generation;
  wakeAll(&generation);
  BackgroundThread dismissed = std::exchange(thread, {});
  lock.unlock();
  dismissed.join();
}

void continueInChild() {
  isAwake = false;
  thread = {};
  for (Context *context : contexts())
    context->watch().forgetOtherThreads();
  for (Context *context : contexts())
    context->watch().stopAfterFork();
  mutex.unlock();
}

[[maybe_unused]] const int kHandlesForks =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, continueInChild);

} // namespace

void add(Context &context) {
  std::lock_guard lock(mutex);
  contexts().push_back(&context);
}

void remove(Context &context) noexcept {
  std::unique_lock lock(mutex);
  std::erase(contexts(), &context);
  if (contexts().empty())
    retireNow(std::move(lock));
}

/// If the system allows no more threads, a call still stops between its kernels.
void wake() noexcept {
  if (isAwake) [[likely]]
    return;
  CpuSet cpus = cores::cpus();
  std::lock_guard lock(mutex);
  if (isAwake.exchange(true))
    return;
  thread.join();
  thread.start("kiln-keeper", cpus, keepHouse, reinterpret_cast<void *>(uintptr_t(generation)));
}

void trim() noexcept {
  retireNow(std::unique_lock(mutex));
  Worker::dismissIdle();
}

} // namespace kiln::runtime::housekeeper
