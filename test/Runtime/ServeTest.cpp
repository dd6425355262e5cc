// kiln-test-serve MODEL CASES: 8 threads make 10,000 calls on one compiled model, at mixed sizes.
// CASES has the tensors `N.INPUT` and PyTorch's `N.expected`, as write_serving_case.py writes them.
#include "kiln/runtime.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/TensorFiles/TensorFile.h"
#include "test/Runtime/Expect.h"

#include <algorithm>
#include <barrier>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>
#include <unistd.h>

using namespace kiln::runtime;

namespace {

constexpr int kCallers = 8, kThreadsPerCall = 3, kCalls = 10'000, kCallsToWarmUp = 400;
constexpr float kTolerance = 1e-4f;
/// Threads touch their stacks and scratch memory late, and so does TSan.
constexpr int64_t kAllowedGrowth = 2 << 20;

struct Case {
  std::vector<kiln_tensor> inputs;
  const TensorView *expected;
};

std::vector<Case> readCases(const TensorFile &file, const kiln_model *model) {
  std::vector<Case> cases;
  while (const TensorView *expected = file.find(concat(cases.size(), ".expected"))) {
    std::vector<kiln_tensor> inputs;
    while (const kiln_tensor_info *info = kiln_model_input(model, 0, inputs.size())) {
      const TensorView *input = file.find(concat(cases.size(), ".", info->name));
      EXPECT(input);
      inputs.push_back({const_cast<void *>(input->data), input->shape.data(),
                        int32_t(input->shape.size()), kiln_dtype(input->dtype)});
    }
    cases.push_back({inputs, expected});
  }
  EXPECT(!cases.empty());
  return cases;
}

void check(kiln_context *context, const Case &given) {
  const kiln_tensor *output;
  EXPECT(kiln_run(context, 0, given.inputs.data(), given.inputs.size(), &output) == KILN_OK);
  EXPECT(std::ranges::equal(std::span(output->shape, output->rank), given.expected->shape));
  std::span expected(static_cast<const float *>(given.expected->data),
                     given.expected->bytes().size() / sizeof(float));
  EXPECT(std::equal(expected.begin(), expected.end(), static_cast<const float *>(output->data),
                    [](float left, float right) { return std::abs(left - right) <= kTolerance; }));
}

int64_t residentBytes() {
  int64_t pages = 0, residentPages = 0;
  std::ifstream("/proc/self/statm") >> pages >> residentPages;
  return residentPages * sysconf(_SC_PAGESIZE);
}

/// A pool starts its threads with the first kernel that has several tasks.
int countPoolThreads() {
  int count = 0;
  for (const auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    count += name == "kiln-worker";
  }
  return count;
}

} // namespace

int main(int argc, char **argv) {
  EXPECT(argc == 3);
  kiln_model *model;
  EXPECT(kiln_model_load(argv[1], 0, &model) == KILN_OK);
  TensorFile file(argv[2]);
  const std::vector<Case> cases = readCases(file, model);

  std::vector<int64_t> resident;
  int poolThreads = 0;
  std::barrier measure(kCallers, [&]() noexcept {
    resident.push_back(residentBytes());
    poolThreads = countPoolThreads();
  });
  auto serve = [&](int caller) {
    kiln_context *context;
    EXPECT(kiln_context_create(model, kThreadsPerCall, &context) == KILN_OK);
    for (int call = 0; call < kCallsToWarmUp; ++call)
      check(context, cases[call % cases.size()]);
    measure.arrive_and_wait();
    std::minstd_rand random(caller + 1);
    for (int call = 0; call < kCalls / kCallers; ++call)
      check(context, cases[random() % cases.size()]);
    measure.arrive_and_wait();
    kiln_context_free(context);
  };
  std::vector<std::jthread> callers;
  callers.reserve(kCallers);
  for (int caller = 0; caller < kCallers; ++caller)
    callers.emplace_back(serve, caller);
  callers.clear();
  kiln_model_free(model);

  std::printf("%d calls at %zu sizes are right, on %d callers and %d pool threads\n"
              "resident memory: %.2f MB before them, %.2f MB after\n",
              kCalls, cases.size(), kCallers, poolThreads, resident[0] / 1e6, resident[1] / 1e6);
  EXPECT(poolThreads == kCallers * (kThreadsPerCall - 1));
  EXPECT(resident[1] - resident[0] < kAllowedGrowth);
}
