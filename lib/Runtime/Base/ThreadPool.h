// Runs many short parallel loops with little overhead.
#pragma once

#include <cstdint>
#include <memory>

namespace kiln::runtime {

/// One thread at a time may use a pool, and it takes part in the work as thread 0. The others
/// start with the first loop that needs them, and again in the child of a `fork`.
class ThreadPool {
public:
  static constexpr int kMaxThreads = 1024;

  /// Zero stands for `defaultThreadCount()`.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return threads; }

  /// Calls `body(task, thread)`, which must not throw, for each task, and waits for them all.
  /// Each thread goes up through a range of its own, then takes tasks from the others' far ends.
  template <typename Body>
  void forEach(int64_t tasks, const Body &body) {
    if (threads == 1 || tasks <= 1) {
      for (int64_t task = 0; task < tasks; ++task)
        body(task, 0);
      return;
    }
    launch(tasks, &body, [](const void *closure, int64_t task, int thread) {
      (*static_cast<const Body *>(closure))(task, thread);
    });
  }

private:
  using Function = void (*)(const void *closure, int64_t task, int thread);
  class Team;

  void launch(int64_t tasks, const void *closure, Function function);
  void abandonTeamAfterFork();

  int threads;
  std::unique_ptr<Team> team;
};

} // namespace kiln::runtime
