#include "lib/Runtime/Base/ThreadPool.h"

#include "lib/Runtime/Base/Affinity.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/ThreadCount.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <csignal>
#include <linux/futex.h>
#include <optional>
#include <pthread.h>
#include <sys/syscall.h>
#include <system_error>
#include <thread>
#include <unistd.h>
#include <vector>

namespace kiln::runtime {
namespace {

using namespace std::chrono_literals;

/// Two cache lines, since CPUs fetch them in pairs.
constexpr size_t kIsolated = 128;
/// A waiting thread spins, then offers its core to others between looks, then sleeps.
constexpr auto kYieldAfter = 20us;
constexpr auto kSleepAfter = 1ms;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// A number that threads wait on.
class Counter {
public:
  /// Returns the new value. Sleepers stay asleep until `wake`.
  uint32_t add(uint32_t amount) { return value.fetch_add(amount) + amount; }

  /// Costs a system call only where a thread has gone to sleep since the last one.
  void wake() {
    uint32_t seen = gate.load();
    if (seen % 2 && gate.compare_exchange_strong(seen, seen + 1))
      syscall(SYS_futex, &gate, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

  /// Returns the value that `isReady` accepted.
  template <typename Predicate>
  uint32_t waitUntil(Predicate isReady) {
    std::optional<std::chrono::steady_clock::time_point> start;
    while (true) {
      uint32_t seen;
      for (int spins = 0; spins < 32; ++spins, relax())
        if (isReady(seen = value.load(std::memory_order_acquire)))
          return seen;
      auto now = std::chrono::steady_clock::now();
      start = start.value_or(now);
      if (now - *start > kSleepAfter) {
        uint32_t ticket = gate.fetch_or(1) | 1;
        if (value.load() == seen)
          syscall(SYS_futex, &gate, FUTEX_WAIT_PRIVATE, ticket, nullptr);
      } else if (now - *start > kYieldAfter) {
        std::this_thread::yield();
      }
    }
  }

private:
  std::atomic<uint32_t> value = 0;
  /// The futex. It is odd while there may be sleepers, and each wake moves it on.
  std::atomic<uint32_t> gate = 0;
};

/// Unclaimed tasks: the first in the low half of a word, and their end in the high half.
class alignas(kIsolated) TaskRange {
public:
  void assign(uint64_t begin, uint64_t end) {
    bounds.store(end << 32 | begin, std::memory_order_release);
  }

  std::optional<uint32_t> claim(bool fromEnd) {
    uint64_t seen = bounds.load(std::memory_order_relaxed);
    while (true) {
      uint32_t begin = seen, end = seen >> 32;
      if (begin == end)
        return std::nullopt;
      if (bounds.compare_exchange_weak(seen, fromEnd ? seen - (1ULL << 32) : seen + 1,
                                       std::memory_order_acquire, std::memory_order_relaxed))
        return fromEnd ? end - 1 : begin;
    }
  }

private:
  std::atomic<uint64_t> bounds = 0;
};

/// Differs between a process and the child that it forks.
unsigned forkDepth() {
  static std::atomic<unsigned> depth;
  [[maybe_unused]] static int registered = pthread_atfork(nullptr, nullptr, [] { ++depth; });
  return depth.load(std::memory_order_relaxed);
}

} // namespace

/// A launch ends when its tasks are done, whoever did them, so it never waits for a thread to
/// arrive. A thread reads the job only while it holds a task, and so a late one is harmless: it
/// finds nothing, or it claims a task of a later launch and runs that launch's job.
class ThreadPool::Team {
public:
  struct Job {
    Function function;
    const void *closure;
    int64_t firstTask;
  };

  explicit Team(int threads) : ranges(threads) {
    workers.reserve(threads - 1);
    CpuSet cpus = usableCpus();
    // Threads inherit the mask, which leaves the application's signals to its own threads.
    sigset_t blocked, original;
    sigfillset(&blocked);
    for (int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF})
      sigdelset(&blocked, signal);
    pthread_sigmask(SIG_BLOCK, &blocked, &original);
    try {
      for (int thread = 1; thread < threads; ++thread)
        workers.emplace_back([this, thread] { serve(thread); });
    } catch (const std::exception &) {
      // The system allows no more threads. Those that exist steal the missing ones' tasks.
    }
    pthread_sigmask(SIG_SETMASK, &original, nullptr);
    for (std::thread &worker : workers) {
      pthread_setname_np(worker.native_handle(), "kiln-worker");
      setAffinity(worker.native_handle(), cpus);
    }
  }

  ~Team() {
    stopping.store(true);
    launches.add(1);
    launches.wake();
    for (std::thread &worker : workers)
      worker.join();
  }

  void run(Job next, uint64_t tasks) {
    job = next;
    unfinished.add(tasks);
    auto boundary = [&](uint64_t i) { return (tasks * i + ranges.size() - 1) / ranges.size(); };
    for (size_t i = 0; i < ranges.size(); ++i)
      ranges[i].assign(boundary(i), boundary(i + 1));
    launches.add(1);
    launches.wake();
    work(0);
    unfinished.waitUntil([](uint32_t left) { return left == 0; });
  }

  const unsigned bornAtForkDepth = forkDepth();

private:
  void serve(int thread) {
    for (uint32_t seen = 0; !stopping.load(); work(thread))
      seen = launches.waitUntil([&](uint32_t count) { return count != seen; });
  }

  void work(int thread) {
    for (size_t step = 0; step < ranges.size(); ++step) {
      TaskRange &range = ranges[(thread + step) % ranges.size()];
      uint32_t done = 0;
      for (; std::optional<uint32_t> task = range.claim(/*fromEnd=*/step != 0); ++done)
        job.function(job.closure, job.firstTask + *task, thread);
      if (done && unfinished.add(-done) == 0)
        return unfinished.wake();
    }
  }

  std::vector<TaskRange> ranges;
  std::vector<std::thread> workers;
  std::atomic<bool> stopping = false;
  alignas(kIsolated) Counter launches;
  Job job = {};
  alignas(kIsolated) Counter unfinished;
};

ThreadPool::ThreadPool(int threads)
    : threads(threads ? threads : std::min(defaultThreadCount(), kMaxThreads)) {
  if (threads < 0 || threads > kMaxThreads)
    throw Error(Cause::InvalidArgument, "cannot use ", threads, " threads: the range is 1 to ",
                kMaxThreads);
}

ThreadPool::~ThreadPool() { abandonTeamAfterFork(); }

void ThreadPool::abandonTeamAfterFork() {
  // Its threads do not exist in this process, and cannot be joined.
  if (team && team->bornAtForkDepth != forkDepth())
    (void)team.release();
}

void ThreadPool::launch(int64_t tasks, const void *closure, Function function) {
  abandonTeamAfterFork();
  if (!team)
    team = std::make_unique<Team>(threads);
  for (int64_t first = 0, count; first < tasks; first += count) {
    count = std::min<int64_t>(tasks - first, UINT32_MAX);
    team->run({function, closure, first}, count);
  }
}

} // namespace kiln::runtime
