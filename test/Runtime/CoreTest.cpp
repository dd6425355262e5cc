// kiln-test-runtime TOY FOLDER: what cannot be seen through the C API.
#include "lib/Runtime/Artifact/ArtifactWriter.h"
#include "lib/Runtime/Base/ThreadCount.h"
#include "lib/Runtime/Execution/Context.h"
#include "test/Runtime/Expect.h"
#include "test/Runtime/PretendedCpus.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <numeric>
#include <random>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

using namespace kiln::runtime;
using namespace std::chrono_literals;
namespace fs = std::filesystem;

static void writeFile(const fs::path &path, std::string_view text) {
  fs::create_directories(path.parent_path());
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

/// Returns the child's wait status.
template <typename Action>
static int inChild(Action action) {
  pid_t child = fork();
  if (child == 0) {
    action();
    _exit(0);
  }
  int status;
  EXPECT(waitpid(child, &status, 0) == child);
  return status;
}

static void testEachTaskRunsOnce(int threads) {
  ThreadPool pool(threads);
  std::mt19937 random(threads);
  for (int launch = 0; launch < 5000; ++launch) {
    std::vector<int> runs(random() % 40);
    std::vector<std::atomic<bool>> busy(threads);
    pool.forEach(runs.size(), [&](int64_t task, int thread) {
      EXPECT(!busy.at(thread).exchange(true));
      ++runs.at(task);
      busy[thread] = false;
    });
    for (int count : runs)
      EXPECT(count == 1);
    // Around the time at which workers fall asleep.
    if (launch % 100 == 0)
      std::this_thread::sleep_for(random() % 2000 * 1us);
  }
}

/// Each caller finds workers that the others have just had, or still have.
static void testPoolsShareWorkers() {
  std::vector<std::jthread> callers;
  for (int threads : {2, 3, 8})
    callers.emplace_back(testEachTaskRunsOnce, threads);
}

static void testStoppedLoop() {
  ThreadPool pool(3);
  std::atomic<int> done = 0;
  pool.forEach(int64_t{1} << 40, [&](int64_t, int) { ++done; }, [&] { return done >= 100; });
  EXPECT(done >= 100 && done < 103);
  done = 0;
  pool.forEach(50, [&](int64_t, int) { ++done; });
  EXPECT(done == 50);
}

static void testNoMoreCallsRunThanCores() {
  std::atomic<int> running = 0, most = 0, calls = 0;
  auto makeCalls = [&] {
    Watch watch;
    ThreadPool pool(1);
    for (int count = 0; count < 20; ++count, ++calls) {
      Watch::Call call(watch);
      call.takeCore(pool.size());
      int now = ++running;
      for (int seen = most; seen < now && !most.compare_exchange_weak(seen, now);) {
      }
      std::this_thread::sleep_for(count % 4 * 100us);
      --running;
    }
  };
  ThreadPool all(0);
  std::vector<std::jthread> callers(40);
  std::ranges::generate(callers, [&] { return std::jthread(makeCalls); });
  callers.clear();
  EXPECT(calls == 800 && most == all.size());
}

/// Only ends if two threads work at once. The caller then waits long enough to fall asleep.
static void meet(ThreadPool &pool) {
  std::atomic<int> arrived = 0;
  pool.forEach(2, [&](int64_t, int thread) {
    for (++arrived; arrived < 2;)
      std::this_thread::yield();
    std::this_thread::sleep_for(thread * 5ms);
  });
}

static void testSleepingAndForking() {
  ThreadPool pool(2);
  meet(pool);
  std::this_thread::sleep_for(20ms);
  std::clock_t before = std::clock();
  std::this_thread::sleep_for(100ms);
  EXPECT(std::clock() - before < CLOCKS_PER_SEC / 100);
  meet(pool);
  EXPECT(inChild([&] { meet(pool); }) == 0);
  EXPECT(inChild([&] { pool.~ThreadPool(); }) == 0);
}

static void testStealingOrder() {
  ThreadPool pool(2);
  std::vector<int64_t> byWorker;
  std::atomic<bool> started = false;
  std::atomic<int> done = 0;
  // The caller is stuck in its first task until the worker has done all the others.
  pool.forEach(8, [&](int64_t task, int thread) {
    if (thread == 0)
      started = true;
    while (thread == 0 ? done < 7 : !started)
      std::this_thread::yield();
    if (thread == 1) {
      byWorker.push_back(task);
      ++done;
    }
  });
  EXPECT((byWorker == std::vector<int64_t>{4, 5, 6, 7, 3, 2, 1}));
}

static void testCgroups(const fs::path &folder) {
  fs::path v2 = folder / "v2", v1 = folder / "v1";
  writeFile(v2 / "proc/self/cgroup", "0::/pod/app\n");
  writeFile(v2 / "proc/self/mountinfo",
            "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
            "30 20 0:26 / /my\\040groups rw shared:4 - cgroup2 none rw\n");
  writeFile(v2 / "my groups/pod/app/cpu.max", "max 100000\n");
  EXPECT(!cgroupCpuLimit(v2));
  writeFile(v2 / "my groups/pod/cpu.max", "350000 100000\n");
  EXPECT(cgroupCpuLimit(v2) == 3);
  writeFile(v2 / "my groups/cpu.max", "50000 100000\n");
  EXPECT(cgroupCpuLimit(v2) == 1);

  // A container's mount starts at its own group. The last mount is of a group beside it.
  writeFile(v1 / "proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/box/job\n");
  writeFile(v1 / "proc/self/mountinfo", "31 20 0:27 / /set ro - cgroup cgroup rw,cpuset\n"
                                        "32 20 0:28 /box /time ro - cgroup cgroup rw,cpu,cpuacct\n"
                                        "33 20 0:28 /bo /set ro - cgroup cgroup rw,cpu,cpuacct\n");
  for (const char *group : {"set", "time/job"})
    writeFile(v1 / group / "cpu.cfs_period_us", "100000\n");
  writeFile(v1 / "set/cpu.cfs_quota_us", "100000\n");
  writeFile(v1 / "time/job/cpu.cfs_quota_us", "-1\n");
  EXPECT(!cgroupCpuLimit(v1));
  writeFile(v1 / "time/job/cpu.cfs_quota_us", "400000\n");
  EXPECT(cgroupCpuLimit(v1) == 4);
}

static void testKilledWriter(const fs::path &folder) {
  fs::path path = folder / "killed" / "file";
  writeFile(path, "old");
  int status = inChild([&] {
    AtomicFile file(path);
    file.write("something new");
    raise(SIGKILL);
  });
  EXPECT(WIFSIGNALED(status) && fs::file_size(path) == 3);
}

static void testLargeWrites(const fs::path &folder) {
  std::vector<uint32_t> words(kHugePage + 5);
  std::iota(words.begin(), words.end(), 0);
  Bytes bytes = std::as_bytes(std::span(words));
  AtomicFile file(folder / "large");
  file.write(bytes.first(100));
  file.write(bytes.subspan(100));
  words[1] = 77;
  file.overwrite(0, bytes.first(8));
  file.commit();
  EXPECT(std::ranges::equal(Mapping::ofFile(folder / "large").bytes(), bytes));
}

static void testBlobLayout(const fs::path &folder) {
  std::vector<std::byte> small(10), other(10, std::byte(1)), large(1 << 20);
  ArtifactWriter writer(folder / "blobs");
  EXPECT(writer.add(small)->offset == 64 && writer.add(other)->offset == 128);
  EXPECT(writer.add(large)->offset == 4096 && writer.add(small)->offset == 64);
}

static std::atomic<size_t> allocations;

void *operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }

static void testSteadyStateDoesNotAllocate(const char *toy) {
  Context context(Model(Artifact::load(toy, 0)), 2);
  std::vector<int64_t> ids(4000);
  std::vector<float> x(8000);
  auto run = [&](int64_t rows) {
    int64_t shape[] = {rows, 2};
    kiln_tensor inputs[] = {{ids.data(), shape, 1, KILN_I64}, {x.data(), shape, 2, KILN_F32}};
    return context.run(0, inputs)[0].data;
  };
  void *output = run(4000);
  size_t before = allocations;
  for (int64_t rows : {4000, 0, 17, 4000})
    EXPECT(run(rows) == output);
  EXPECT(allocations == before);
}

int main(int argc, char **argv) {
  EXPECT(argc == 3);
  alarm(120);
  pretendedCpus = 8;
  for (int threads : {1, 2, 3, 8})
    testEachTaskRunsOnce(threads);
  testPoolsShareWorkers();
  testStoppedLoop();
  testNoMoreCallsRunThanCores();
  // A cgroup may allow only one.
  if (ThreadPool(2).size() == 2) {
    testSleepingAndForking();
    testStealingOrder();
  }
  testCgroups(argv[2]);
  testKilledWriter(argv[2]);
  testLargeWrites(argv[2]);
  testBlobLayout(argv[2]);
  testSteadyStateDoesNotAllocate(argv[1]);
}
