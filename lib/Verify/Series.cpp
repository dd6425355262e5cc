#include "lib/Verify/Series.h"

#include "lib/Runtime/Artifact/States.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <sys/resource.h>

namespace kiln::verify {
namespace {

constexpr double kSecondsForASeries = 10;
/// The upper bounds share these.
constexpr double kSecondsForBounds = 30;
/// A size with no upper bound is followed less far.
constexpr double kSecondsWithoutBound = 0.5;
constexpr int64_t kLargestWithoutBound = 16384;
/// Once a series has raised the peak of memory by this, its next step might take gigabytes.
constexpr int64_t kMostGrowthInKiB = 512 << 10;

int64_t peakMemoryInKiB() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

struct Axis {
  const manifest::NamedSizeT *size;
  /// Its value in the example.
  int64_t start;
  bool isBatch;

  bool isBounded() const { return size->max != INT64_MAX; }
  int64_t end() const { return isBounded() ? size->max : std::max(start, kLargestWithoutBound); }
};

std::vector<Axis> axesOf(const manifest::ManifestT &manifest, llvm::ArrayRef<Example> examples) {
  std::vector<Axis> axes;
  for (auto [method, example] : llvm::zip_equal(manifest.methods, examples))
    for (const auto &size : method->sizes)
      if (llvm::none_of(axes, [&](const Axis &axis) { return axis.size->name == size->name; }))
        axes.push_back({size.get(), example.sizes().at(size->name), example.isBatch(size->name)});
  return axes;
}

/// Empty tensors are tried only where the user has given bounds that allow them.
Series descent(llvm::ArrayRef<Axis> axes) {
  Series series{.isDeclared = true, .seconds = kSecondsForASeries};
  NamedSizes last;
  for (const Axis &axis : axes)
    last[axis.size->name] = axis.start;
  for (bool allowsEmpty : {false, true}) {
    NamedSizes sizes;
    for (const Axis &axis : axes)
      sizes[axis.size->name] = allowsEmpty && axis.isBounded()
                                   ? axis.size->min
                                   : std::clamp<int64_t>(1, axis.size->min, axis.size->max);
    if (std::exchange(last, sizes) != sizes)
      series.steps.push_back({describe(sizes), sizes});
  }
  return series;
}

/// Doubling shows what a size costs before it is too late.
Series ascent(std::vector<Axis> axes, double seconds) {
  bool isBounded = llvm::all_of(axes, std::mem_fn(&Axis::isBounded));
  Series series{{}, isBounded, isBounded ? seconds : kSecondsWithoutBound, /*grows=*/true};
  while (llvm::any_of(axes, [](const Axis &axis) { return axis.start < axis.end(); })) {
    NamedSizes sizes;
    for (Axis &axis : axes)
      sizes[axis.size->name] = axis.start =
          static_cast<int64_t>(std::min<uint64_t>(llvm::NextPowerOf2(axis.start), axis.end()));
    series.steps.push_back({describe(sizes), sizes});
  }
  return series;
}

std::vector<Series> planSizes(const std::vector<Axis> &axes) {
  std::vector<std::vector<Axis>> groups;
  groups.reserve(axes.size() + 1);
  for (const Axis &axis : axes)
    groups.push_back({axis});
  // A height and a width go further together if the batch stays small.
  std::vector<Axis> together = axes;
  llvm::erase_if(together, std::mem_fn(&Axis::isBatch));
  if (axes.size() > 1)
    groups.push_back(together.size() > 1 ? together : axes);

  std::vector<Series> plan;
  for (const std::vector<Axis> &group : groups) {
    plan.push_back(descent(group));
    plan.push_back(ascent(group, kSecondsForBounds / static_cast<double>(groups.size())));
  }
  return plan;
}

std::vector<Series> planValues() {
  auto series = [](std::vector<Variation> steps) {
    return Series{std::move(steps), /*isDeclared=*/false, kSecondsForASeries};
  };
  return {series({{.label = "inputs scaled by 0.01", .scale = 0.01}}),
          series({{.label = "inputs scaled by 10", .scale = 10},
                  {.label = "inputs scaled by 100", .scale = 100},
                  {.label = "inputs scaled by 1000", .scale = 1000}}),
          series({{.label = "positive inputs", .signal = Signal::Positive}}),
          series({{.label = "a pure tone at the inputs' own scale", .signal = Signal::Tone}})};
}

} // namespace

std::vector<Series> planSearch(const manifest::ManifestT &manifest,
                               llvm::ArrayRef<Example> examples) {
  std::vector<Series> plan;
  if (runtime::hasOwnState(manifest))
    plan.push_back({{{.label = "several calls in a row"}}, /*isDeclared=*/true, kSecondsForBounds});
  llvm::append_range(plan, planSizes(axesOf(manifest, examples)));
  if (llvm::any_of(examples, std::mem_fn(&Example::hasFloats)))
    llvm::append_range(plan, planValues());
  return plan;
}

Budget::Budget(const Series &series, double firstStep)
    : secondsLeft(series.seconds), grows(series.grows), nextStep(firstStep),
      firstPeak(peakMemoryInKiB()) {}

const char *Budget::shortage() const {
  if (grows && peakMemoryInKiB() - firstPeak > kMostGrowthInKiB)
    return "memory";
  return nextStep > secondsLeft ? "time" : nullptr;
}

void Budget::endStep() {
  auto now = std::chrono::steady_clock::now();
  double seconds = std::chrono::duration<double>(now - std::exchange(stepStart, now)).count();
  double growth = lastStep > 0 ? std::clamp(seconds / lastStep, 2.0, 8.0) : 2;
  secondsLeft -= seconds;
  nextStep = grows ? seconds * growth : seconds;
  lastStep = seconds;
}

} // namespace kiln::verify
