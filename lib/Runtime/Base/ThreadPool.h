// Runs many short parallel loops with little overhead.
#pragma once

#include <cstdint>
#include <vector>

namespace kiln::runtime {

/// One thread at a time may use a pool, and it takes part in the work as thread 0. For each loop it
/// borrows the others from the process's workers, as far as there are cores for them.
class ThreadPool {
public:
  static constexpr int kMaxThreads = 1024;

  /// The most threads for a loop. Zero stands for as many as the calling thread has CPUs.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool &) = delete;
  /// The workers end with the last pool.
  ~ThreadPool();

  /// The limit, or fewer if the process has fewer cores.
  int size() const { return threads; }

  /// Calls `body(task, thread)`, which must not throw, for each task, and waits for them all.
  /// Each thread goes up through a range of its own, then takes tasks from the others' far ends.
  template <typename Body>
  void forEach(int64_t tasks, const Body &body) {
    forEach(tasks, body, [] { return false; });
  }

  /// Each thread asks `isStopped` after each task, and thread 0 also while it waits. Once true, it
  /// must stay so. The tasks that have not begun by then may be left out.
  template <typename Body, typename Predicate>
  void forEach(int64_t tasks, const Body &body, const Predicate &isStopped) {
    if (threads == 1 || tasks <= 1) {
      for (int64_t task = 0; task < tasks; ++task)
        if (body(task, 0), isStopped())
          break;
      return;
    }
    struct Closure {
      Body body;
      Predicate isStopped;
    } closure{body, isStopped};
    launch(tasks,
           {[](const void *erased, int64_t task, int thread) {
              const Closure &closure = *static_cast<const Closure *>(erased);
              closure.body(task, thread);
              return !closure.isStopped();
            },
            [](const void *erased) { return static_cast<const Closure *>(erased)->isStopped(); },
            &closure});
  }

private:
  struct Job {
    /// False if the loop is stopped.
    bool (*run)(const void *closure, int64_t task, int thread);
    bool (*isStopped)(const void *closure);
    const void *closure;
    int64_t firstTask = 0;
  };
  class Lane;

  void launch(int64_t tasks, Job job);
  void share(const Job &job, uint32_t tasks);
  void recruit(int width, bool isUnderWay);

  int threads;
  /// These have an item for each thread.
  std::vector<Lane> lanes;
  /// The rank of the worker that last had the lane, which may still have its data in cache.
  std::vector<int> helpers;
};

} // namespace kiln::runtime
