// Each turn gives every costly kernel its next alternative, and times that model against the first
// one. A kernel is thus timed among its neighbours, with the caches as they leave them.

#include "lib/Compiler/Tuning.h"

#include "dialects/exec/Kernel.h"
#include "lib/Compiler/TuningInputs.h"
#include "lib/Support/Progress.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

#include <chrono>

using namespace mlir;

namespace kiln {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Schedules = llvm::StringMap<Attribute>;

/// The kernels that are tried have this share of the time, and a winner saves that share of theirs.
constexpr double kLeastShare = 0.003, kLeastGain = 0.02;
constexpr size_t kLeastRounds = 5;
constexpr Seconds kLeastTurn(0.5);

double quantile(std::vector<double> values, double share) {
  llvm::sort(values);
  return values[std::lround(share * static_cast<double>(values.size() - 1))];
}

/// One run of every call.
struct Times {
  /// Of the launches in which each kernel has a part.
  llvm::StringMap<double> byKernel;
  double total = 0;
};

/// Times of the first model and of another, in rounds that alternate between them.
struct Comparison {
  std::vector<std::pair<Times, Times>> rounds;

  /// The other's time over the first's. Three rounds in four do as well or better.
  double ratio(function_ref<double(const Times &)> pick) const {
    std::vector<double> ratios;
    ratios.reserve(rounds.size());
    for (const auto &[first, other] : rounds)
      ratios.push_back(pick(first) > 0 && pick(other) > 0 ? pick(other) / pick(first) : 1);
    return quantile(ratios, 0.75);
  }
};

struct Contest {
  StringRef kernel;
  double time;
  /// Untried, likeliest last.
  SmallVector<Attribute> alternatives;
  Attribute winner;
  double ratio = 1 - kLeastGain;
};

class Tuner {
public:
  Tuner(ModuleOp module, const TuningOptions &options,
        function_ref<LogicalResult(ModuleOp, StringRef)> finish)
      : module(module), options(options), finish(finish) {}

  LogicalResult run() {
    if (first = build({}); !first)
      return failure();
    calls = callsToTime(first->manifest(), options.inputs);
    listContests();
    Seconds turn = Clock::now() - start;
    // The last turn's time is kept for the winners together.
    while (tried == 0 || Clock::now() - start + 2 * turn < Seconds(options.seconds)) {
      Clock::time_point began = Clock::now();
      SmallVector<Contest *> entered = enter();
      if (entered.empty())
        break;
      if (failed(tryNext(entered)))
        return failure();
      turn = Clock::now() - began;
    }
    return keepWinners();
  }

private:
  static void apply(ModuleOp target, const Schedules &schedules) {
    for (exec::KernelOp kernel : target.getOps<exec::KernelOp>())
      if (Attribute schedule = schedules.lookup(kernel.getName()))
        kernel.setScheduleAttr(schedule);
  }

  std::unique_ptr<LoadedArtifact> build(const Schedules &schedules) {
    ProgressTask shown(llvm::formatv("tuning: {0} schedules tried", tried));
    OwningOpRef<ModuleOp> copy = module.clone();
    apply(*copy, schedules);
    return LoadedArtifact::of([&](StringRef path) { return succeeded(finish(*copy, path)); });
  }

  Times time(LoadedArtifact &artifact) {
    Times times;
    for (const Sample &call : calls) {
      artifact.resetState();
      for (auto [site, profile] :
           llvm::zip_equal(artifact.manifest().sites, artifact.profile(call.method, call.inputs))) {
        times.total += static_cast<double>(profile.nanoseconds);
        for (StringRef kernel : llvm::split(site->kernel, '+'))
          times.byKernel[kernel] += static_cast<double>(profile.nanoseconds);
      }
    }
    return times;
  }

  Comparison compareWith(LoadedArtifact &other) {
    reportStep(llvm::formatv("tuning: {0} schedules tried", tried));
    // A first run refills the caches, and lets the other model's threads go to sleep.
    auto warmTime = [&](LoadedArtifact &artifact) {
      constexpr Seconds kWarming(0.003);
      for (auto began = Clock::now(); Clock::now() - began < kWarming;)
        time(artifact);
      return time(artifact);
    };
    Comparison comparison;
    for (auto began = Clock::now();
         comparison.rounds.size() < kLeastRounds || Clock::now() - began < kLeastTurn;)
      comparison.rounds.push_back({warmTime(*first), warmTime(other)});
    return comparison;
  }

  void listContests() {
    time(*first);
    Times times = time(*first);
    for (exec::KernelOp kernel : module.getOps<exec::KernelOp>()) {
      double own = times.byKernel.lookup(kernel.getName());
      if (own <= kLeastShare * times.total)
        continue;
      SmallVector<Attribute> ranked = exec::rankSchedules(kernel);
      llvm::erase(ranked, kernel.getSchedule().value_or(ranked.front()));
      contests.push_back({kernel.getName(), own, llvm::to_vector(llvm::reverse(ranked))});
    }
    llvm::sort(contests, [](auto &a, auto &b) { return a.time > b.time; });
  }

  /// Of kernels that share a launch, only one at a time can be judged.
  SmallVector<Contest *> enter() {
    SmallVector<Contest *> entered;
    llvm::StringSet<> taken;
    for (Contest &contest : contests) {
      if (contest.alternatives.empty() || taken.contains(contest.kernel))
        continue;
      entered.push_back(&contest);
      for (const auto &site : first->manifest().sites)
        if (auto sharers = llvm::split(site->kernel, '+');
            llvm::is_contained(sharers, contest.kernel))
          taken.insert_range(sharers);
    }
    return entered;
  }

  LogicalResult tryNext(ArrayRef<Contest *> entered) {
    Schedules schedules;
    for (Contest *contest : entered)
      schedules[contest->kernel] = contest->alternatives.pop_back_val();
    std::unique_ptr<LoadedArtifact> other = build(schedules);
    if (!other)
      return failure();
    Comparison comparison = compareWith(*other);
    tried += entered.size();
    for (Contest *contest : entered) {
      double ratio = comparison.ratio(
          [&](const Times &times) { return times.byKernel.lookup(contest->kernel); });
      if (ratio < contest->ratio) {
        contest->ratio = ratio;
        contest->winner = schedules[contest->kernel];
      }
    }
    return success();
  }

  /// A kernel can gain at the cost of the next, so the winners must also win together.
  LogicalResult keepWinners() {
    Schedules winners;
    for (const Contest &contest : contests)
      if (contest.winner)
        winners[contest.kernel] = contest.winner;
    double ratio = 1;
    if (!winners.empty()) {
      std::unique_ptr<LoadedArtifact> tuned = build(winners);
      if (!tuned)
        return failure();
      ratio = compareWith(*tuned).ratio([](const Times &times) { return times.total; });
    }
    InFlightDiagnostic report = emitRemark(UnknownLoc::get(module.getContext()))
                                << "tried " << tried << " schedules";
    if (ratio < 1) {
      apply(module, winners);
      report << llvm::formatv(", and kept {0}, which save {1:P1} of the time", winners.size(),
                              1 - ratio);
    } else {
      report << ", and none made the model faster";
    }
    for (const Sample &call : calls)
      if (call.file.empty() && !first->manifest().methods[call.method]->sizes.empty())
        report.attachNote() << "timed on "
                            << llvm::join(
                                   llvm::map_range(call.inputs, std::mem_fn(&HostTensor::type)),
                                   ", ")
                            << "; --example-inputs gives other sizes";
    return success();
  }

  ModuleOp module;
  const TuningOptions &options;
  function_ref<LogicalResult(ModuleOp, StringRef)> finish;
  const Clock::time_point start = Clock::now();
  std::unique_ptr<LoadedArtifact> first;
  std::vector<Sample> calls;
  std::vector<Contest> contests;
  size_t tried = 0;
};

} // namespace

LogicalResult tune(ModuleOp module, const TuningOptions &options,
                   function_ref<LogicalResult(ModuleOp, StringRef)> finish) {
  try {
    return Tuner(module, options, finish).run();
  } catch (const std::exception &error) {
    InFlightDiagnostic report = emitError(UnknownLoc::get(module.getContext()))
                                << "--tune cannot run the model here: " << error.what();
    if (options.inputs.empty())
      report.attachNote() << "its inputs were made up; --example-inputs gives real ones";
    return report;
  }
}

} // namespace kiln
