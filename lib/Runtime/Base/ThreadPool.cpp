#include "lib/Runtime/Base/ThreadPool.h"

#include "lib/Runtime/Base/Cores.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Workers.h"

#include <algorithm>
#include <numeric>
#include <span>

namespace kiln::runtime {

static_assert(ThreadPool::kMaxThreads == Worker::kMost + 1);

static std::atomic<int> livePools = 0;

/// One thread's part in a loop. Offering it to a worker publishes it, and recalling it publishes
/// what the tasks wrote, so the claiming of tasks needs no order of its own.
class ThreadPool::Lane final : public Errand {
public:
  void assign(std::span<Lane> all, const Job &next, uint64_t begin, uint64_t end) {
    lanes = all;
    job = next;
    unclaimed.store(end << 32 | begin, std::memory_order_relaxed);
  }

  /// Runs tasks until none is left, the loop is stopped, or `goesOn` is false before one.
  template <typename Predicate>
  void work(Predicate goesOn) {
    size_t thread = this - lanes.data();
    for (size_t step = 0; step < lanes.size(); ++step) {
      Lane &lane = lanes[(thread + step) % lanes.size()];
      while (lane.hasTasks()) {
        if (!goesOn())
          return;
        std::optional<uint32_t> task = lane.claim(/*fromEnd=*/step != 0);
        if (task && !job.run(job.closure, job.firstTask + *task, int(thread)))
          return;
      }
    }
  }

private:
  void run(int rank) noexcept override {
    work([rank] { return rank < cores::spare(); });
  }

  bool hasTasks() const {
    uint64_t seen = unclaimed.load(std::memory_order_relaxed);
    return uint32_t(seen) != seen >> 32;
  }

  std::optional<uint32_t> claim(bool fromEnd) {
    uint64_t seen = unclaimed.load(std::memory_order_relaxed);
    while (true) {
      uint32_t begin = seen, end = seen >> 32;
      if (begin == end)
        return std::nullopt;
      if (unclaimed.compare_exchange_weak(seen, fromEnd ? seen - (1ULL << 32) : seen + 1,
                                          std::memory_order_relaxed))
        return fromEnd ? end - 1 : begin;
    }
  }

  /// The first task in the low half, and their end in the high half.
  std::atomic<uint64_t> unclaimed = 0;
  std::span<Lane> lanes;
  Job job = {};
};

static int threadsUnder(int limit) {
  if (limit < 0 || limit > ThreadPool::kMaxThreads)
    throw Error(Cause::InvalidArgument, "cannot use ", limit, " threads: the range is 1 to ",
                ThreadPool::kMaxThreads);
  if (livePools == 0)
    cores::forgetCpus();
  int own = cores::adoptCallersCpus();
  return std::min({limit ? limit : own, cores::count(), ThreadPool::kMaxThreads});
}

ThreadPool::ThreadPool(int limit) : threads(threadsUnder(limit)), lanes(threads), helpers(threads) {
  std::iota(helpers.begin() + 1, helpers.end(), 0);
  ++livePools;
}

ThreadPool::~ThreadPool() {
  if (--livePools == 0)
    Worker::dismissIdle();
}

void ThreadPool::launch(int64_t tasks, Job job) {
  for (; tasks - job.firstTask > UINT32_MAX; job.firstTask += UINT32_MAX)
    if (share(job, UINT32_MAX), job.isStopped(job.closure))
      return;
  share(job, uint32_t(tasks - job.firstTask));
}

void ThreadPool::share(const Job &job, uint32_t tasks) {
  std::span used = std::span(lanes).first(std::min<size_t>(threads, tasks));
  uint64_t occupancy = cores::occupancy(), width = cores::shareOf(int(used.size()));
  auto boundary = [&](uint64_t lane) {
    return (tasks * std::min(lane, width) + width - 1) / width;
  };
  for (size_t lane = 0; lane < used.size(); ++lane)
    used[lane].assign(used, job, boundary(lane), boundary(lane + 1));
  recruit(int(width), /*isUnderWay=*/false);

  lanes[0].work([&] {
    // A call that has ended may have left cores to spare.
    if (cores::occupancy() != occupancy) [[unlikely]] {
      occupancy = cores::occupancy();
      width = std::max<uint64_t>(width, cores::shareOf(int(used.size())));
      recruit(int(width), /*isUnderWay=*/true);
    }
    return true;
  });
  for (size_t lane = 1; lane < width; ++lane)
    while (!Worker::ranked(helpers[lane]).recall(lanes[lane]))
      job.isStopped(job.closure);
}

void ThreadPool::recruit(int width, bool isUnderWay) {
  int spare = std::min(cores::spare(), Worker::kMost), untried = 0;
  for (int lane = 1; lane < width; ++lane) {
    Worker &last = Worker::ranked(helpers[lane]);
    if ((isUnderWay && last.has(lanes[lane])) || (helpers[lane] < spare && last.offer(lanes[lane])))
      continue;
    while (untried < spare && !Worker::ranked(untried).offer(lanes[lane]))
      ++untried;
    if (untried < spare)
      helpers[lane] = untried++;
  }
}

} // namespace kiln::runtime
