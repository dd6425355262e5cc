// kiln-test-serve MODEL CASES TEST [SECONDS]: many threads call one compiled model, at mixed sizes.
// CASES has the tensors `N.INPUT`, PyTorch's `N.expected` and `weights.NAME`, as
// write_serving_case.py writes them. TEST is `steady`, `chaos`, `crowd` or `cancel`.
#include "kiln/runtime.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/TensorFiles/TensorFile.h"
#include "test/Runtime/Expect.h"
#include "test/Runtime/PretendedCpus.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <barrier>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <random>
#include <thread>
#include <unistd.h>

using namespace kiln::runtime;
using namespace std::chrono_literals;

namespace {

constexpr int kCallers = 8, kCpus = 4, kThreadsPerCall = 3;
constexpr float kTolerance = 1e-4f;

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct Case {
  std::vector<kiln_tensor> inputs;
  const TensorView *expected;
};

kiln_tensor tensorIn(const TensorFile &file, const std::string &name) {
  const TensorView *found = file.find(name);
  EXPECT(found);
  return {const_cast<void *>(found->data), found->shape.data(), int32_t(found->shape.size()),
          kiln_dtype(found->dtype)};
}

std::vector<Case> readCases(const TensorFile &file, const kiln_model *model) {
  std::vector<Case> cases;
  while (const TensorView *expected = file.find(concat(cases.size(), ".expected"))) {
    std::vector<kiln_tensor> inputs;
    while (const kiln_tensor_info *info = kiln_model_input(model, 0, inputs.size())) {
      inputs.push_back(tensorIn(file, concat(cases.size(), ".", info->name)));
    }
    cases.push_back({inputs, expected});
  }
  EXPECT(!cases.empty());
  return cases;
}

struct Subject {
  kiln_model *model;
  const TensorFile &file;
  std::vector<Case> cases;
};

/// A result is always right, and there is none only from a call that was stopped.
kiln_status call(kiln_context *context, const Case &given) {
  const kiln_tensor *output;
  kiln_status status = kiln_run(context, 0, given.inputs.data(), given.inputs.size(), &output);
  if (status == KILN_CANCELLED || status == KILN_TIMED_OUT)
    return status;
  EXPECT(status == KILN_OK);
  EXPECT(std::ranges::equal(std::span(output->shape, output->rank), given.expected->shape));
  std::span expected(static_cast<const float *>(given.expected->data),
                     given.expected->bytes().size() / sizeof(float));
  EXPECT(std::equal(expected.begin(), expected.end(), static_cast<const float *>(output->data),
                    [](float left, float right) { return std::abs(left - right) <= kTolerance; }));
  return status;
}

using Context = std::shared_ptr<kiln_context>;

Context contextOf(const kiln_model *model, int threads) {
  kiln_context *context;
  EXPECT(kiln_context_create(model, threads, &context) == KILN_OK);
  return {context, kiln_context_free};
}

template <typename Body>
void inThreads(int count, Body body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int number = 0; number < count; ++number)
    threads.emplace_back(body, number);
}

double residentMegabytes() {
  double pages = 0, residentPages = 0;
  std::ifstream("/proc/self/statm") >> pages >> residentPages;
  return residentPages * double(sysconf(_SC_PAGESIZE)) / 1e6;
}

int countThreads(std::string_view prefix) {
  int count = 0;
  for (const auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    count += name.starts_with(prefix);
  }
  return count;
}

/// Memory stays flat, and the callers share a few workers.
void testSteady(const Subject &subject) {
  constexpr int kCalls = 10'000, kCallsToWarmUp = 400;
  // Threads touch their stacks and scratch memory late, and so does TSan.
  constexpr double kAllowedGrowth = 2;
  std::vector<double> resident;
  int workers = 0;
  std::barrier measure(kCallers, [&]() noexcept {
    resident.push_back(residentMegabytes());
    workers = std::max(workers, countThreads("kiln-worker"));
  });
  inThreads(kCallers, [&](int caller) {
    Context context = contextOf(subject.model, kThreadsPerCall);
    std::minstd_rand random(caller + 1);
    for (int calls : {kCallsToWarmUp, kCalls / kCallers}) {
      for (int made = 0; made < calls; ++made)
        EXPECT(call(context.get(), subject.cases[random() % subject.cases.size()]) == KILN_OK);
      measure.arrive_and_wait();
    }
  });
  std::printf("%d calls at %zu sizes are right, on %d callers and %d workers\n"
              "resident memory: %.2f MB before them, %.2f MB after\n",
              kCalls, subject.cases.size(), kCallers, workers, resident[0], resident[1]);
  EXPECT(workers < std::max<int>(kCpus, int(std::thread::hardware_concurrency())));
  EXPECT(resident[1] - resident[0] < kAllowedGrowth);
}

Context rebound(const Subject &subject) {
  std::vector<const char *> names;
  std::vector<kiln_tensor> tensors;
  while (const kiln_tensor_info *info = kiln_model_parameter(subject.model, names.size())) {
    names.push_back(info->name);
    tensors.push_back(tensorIn(subject.file, concat("weights.", info->name)));
  }
  kiln_model *bound;
  EXPECT(kiln_model_bind_checked(subject.model, names.data(), tensors.data(), names.size(), nullptr,
                                 0, kThreadsPerCall, &bound) == KILN_OK);
  Context context = contextOf(bound, kThreadsPerCall);
  kiln_model_free(bound);
  return context;
}

/// Each thread calls and rebinds a context of its own, and cancels and trims anyone's.
void testChaos(const Subject &subject, Seconds duration) {
  std::mutex mutex;
  std::array<Context, kCallers> contexts;
  std::array<std::atomic<int>, KILN_TIMED_OUT + 1> outcomes = {};
  std::atomic<int> trims = 0, rebinds = 0;
  auto end = Clock::now() + duration;
  inThreads(kCallers, [&](int caller) {
    std::minstd_rand random(caller + 1);
    auto anyone = [&] {
      std::lock_guard lock(mutex);
      return contexts[random() % kCallers];
    };
    for (Context own; Clock::now() < end;) {
      unsigned choice = random() % 100;
      if (!own || choice < 1) {
        own = rebound(subject);
        ++rebinds;
        std::lock_guard lock(mutex);
        contexts[caller] = own;
      } else if (choice < 5) {
        kiln_context_trim(anyone().get());
        ++trims;
      } else if (choice < 30) {
        kiln_context_cancel(anyone().get());
      } else if (choice < 40) {
        // With fewer calls under way, there are cores for workers.
        std::this_thread::sleep_for(random() % 20 * 1ms);
      } else {
        kiln_context_set_timeout(own.get(), choice < 50 ? double(random() % 500) * 1e-6 : 0);
        ++outcomes[call(own.get(), subject.cases[random() % subject.cases.size()])];
      }
    }
  });
  std::printf("%d calls are right, %d were cancelled and %d timed out, among %d trims and %d "
              "rebinds\n",
              outcomes[KILN_OK].load(), outcomes[KILN_CANCELLED].load(),
              outcomes[KILN_TIMED_OUT].load(), trims.load(), rebinds.load());
  EXPECT(outcomes[KILN_OK] > 0 && outcomes[KILN_TIMED_OUT] > 0);
}

/// Calls per second, of the first so many contexts at once.
double throughput(const Subject &subject, std::span<const Context> contexts, Seconds duration) {
  std::atomic<int> calls = 0;
  auto start = Clock::now();
  inThreads(int(contexts.size()), [&](int caller) {
    for (size_t next = caller; Clock::now() < start + duration; ++next, ++calls)
      EXPECT(call(contexts[caller].get(), subject.cases[next % subject.cases.size()]) == KILN_OK);
  });
  return calls / Seconds(Clock::now() - start).count();
}

/// Compares 40 callers with 2, and then waits for the runtime to give back what they used.
void testCrowd(const Subject &subject, Seconds duration) {
  constexpr int kRounds = 5, kFew = 2, kMany = 40;
  std::vector<Context> contexts(kMany);
  std::ranges::generate(contexts, [&] { return contextOf(subject.model, 0); });
  for (const Case &given : subject.cases)
    call(contexts[0].get(), given);
  kiln_context_trim(contexts[0].get());
  EXPECT(countThreads("kiln-worker") == 0);
  double before = residentMegabytes(), most = 0;
  std::vector<double> ratios;
  for (int round = 0; round < kRounds; ++round) {
    double few = throughput(subject, std::span(contexts).first(kFew), duration / kRounds / 2);
    ratios.push_back(throughput(subject, contexts, duration / kRounds / 2) / few);
    most = std::max(most, residentMegabytes());
    std::printf("%.1f calls a second from %d callers, and %.3f times that from %d\n", few, kFew,
                ratios.back(), kMany);
  }
  for (auto limit = Clock::now() + 30s; countThreads("kiln-keeper") + countThreads("kiln-worker");
       std::this_thread::sleep_for(50ms))
    EXPECT(Clock::now() < limit);
  double idle = residentMegabytes();
  contexts.clear();
  std::ranges::sort(ratios);
  std::printf("median: %.3f\nresident memory: %.1f MB before, %.1f MB after a round, %.1f MB when "
              "idle, %.1f MB without the contexts\n",
              ratios[kRounds / 2], before, most, idle, residentMegabytes());
}

/// Cancels the first case at many moments, the last past its middle.
void testCancel(const Subject &subject) {
  constexpr int kTries = 20;
  Context context = contextOf(subject.model, 0);
  auto start = Clock::now();
  EXPECT(call(context.get(), subject.cases[0]) == KILN_OK);
  Seconds whole = Clock::now() - start;
  std::vector<double> delays;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    Clock::time_point asked;
    std::jthread canceller([&] {
      std::this_thread::sleep_for(whole * 0.6 * (attempt + 1) / kTries);
      asked = Clock::now();
      kiln_context_cancel(context.get());
    });
    EXPECT(call(context.get(), subject.cases[0]) == KILN_CANCELLED);
    delays.push_back(Seconds(Clock::now() - asked).count() * 1e3);
  }
  EXPECT(call(context.get(), subject.cases[0]) == KILN_OK);
  std::ranges::sort(delays);
  std::printf("a call of %.0f ms ends %.2f ms after a cancel, and at worst %.2f ms\n",
              whole.count() * 1e3, delays[kTries / 2], delays.back());
}

} // namespace

int main(int argc, char **argv) {
  EXPECT(argc == 4 || argc == 5);
  std::string_view test = argv[3];
  Seconds duration(argc == 5 ? std::atof(argv[4]) : 60);
  pretendedCpus = test == "steady" || test == "chaos" ? kCpus : 0;
  kiln_model *model;
  EXPECT(kiln_model_load(argv[1], 0, &model) == KILN_OK);
  TensorFile file(argv[2]);
  Subject subject{model, file, readCases(file, model)};
  if (test == "steady") {
    testSteady(subject);
  } else if (test == "chaos") {
    testChaos(subject, duration);
  } else if (test == "cancel") {
    testCancel(subject);
  } else {
    EXPECT(test == "crowd");
    testCrowd(subject, duration);
  }
  kiln_model_free(model);
}
