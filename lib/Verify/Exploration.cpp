#include "lib/Verify/Exploration.h"

#include "lib/Runtime/Artifact/States.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Support/Progress.h"
#include "lib/Verify/Series.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace mlir;

namespace kiln::verify {
namespace {

/// The worst of many comparisons lies above the typical one, so a variation may pass its bound by
/// the first factor. Beyond the second, chance is no explanation.
constexpr double kSlack = 2;
constexpr double kGross = 10;
/// A result of fewer elements may be small by chance. One that shrinks by more is rounding noise.
constexpr size_t kFewElements = 16;
constexpr double kVanishing = 1e-4;
/// With state, each method is called this often in a row, and then all that again.
constexpr int kCallsInARow = 4;
constexpr int kRounds = 2;

/// From best to worst.
enum class Verdict : uint8_t { Agrees, Skipped, Doubtful, Wrong };

struct Outcome {
  Verdict verdict;
  /// Why it was skipped, or what differs.
  std::string text;
};

bool isFinite(const HostTensor &tensor) {
  return llvm::all_of(llvm::seq(tensor.size()), [&](size_t i) { return std::isfinite(tensor[i]); });
}

double shareThatDiffers(const HostTensor &actual, const HostTensor &expected) {
  auto count =
      llvm::count_if(llvm::seq(actual.size()), [&](size_t i) { return actual[i] != expected[i]; });
  return count > 0 ? static_cast<double>(count) / static_cast<double>(actual.size()) : 0;
}

std::string summarize(ArrayRef<std::string> labels) {
  return labels.size() <= 3 ? llvm::join(labels, "; ")
                            : runtime::concat(labels.size(), " steps from ", labels.front(), " to ",
                                              labels.back());
}

class Explorer {
public:
  Explorer(const Subject &subject, LoadedArtifact &artifact, Baseline baseline, Findings &findings)
      : subject(subject), artifact(artifact), baseline(std::move(baseline)), findings(findings),
        hasState(runtime::hasOwnState(artifact.manifest())),
        isMixed(subject.options.precision.settings.has_value()) {}

  LogicalResult run() {
    for (auto [index, method] : llvm::enumerate(artifact.manifest().methods))
      if (baseline.reference->loopsOnValues(index)) {
        findings.skipped.push_back("all other inputs: '" + method->name +
                                   "' loops until its values say so, and might never end");
        return success();
      }
    return success(llvm::all_of(planSearch(artifact.manifest(), baseline.examples),
                                [&](const Series &series) { return succeeded(follow(series)); }));
  }

private:
  /// Mixed precision promises nothing for inputs that the user gave no sign of.
  bool mayFail(const Series &series) const { return !isMixed || series.isDeclared; }

  LogicalResult follow(const Series &series) {
    Budget budget(series, baseline.seconds * (hasState ? kCallsInARow * kRounds : 1));
    std::vector<std::string> tried, skipped;
    std::string firstReason;
    const char *shortage = nullptr;
    bool hasWarned = false;
    for (const Variation &step : series.steps) {
      if ((shortage = budget.shortage()))
        break;
      reportStep("comparing with LibTorch: " + step.label);
      Outcome outcome = attempt(step, series);
      budget.endStep();
      (outcome.verdict == Verdict::Skipped ? skipped : tried).push_back(step.label);
      if (outcome.verdict == Verdict::Skipped && firstReason.empty())
        firstReason = outcome.text;
      if (outcome.verdict == Verdict::Wrong) {
        report(outcome, step, series);
        return failure();
      }
      if (outcome.verdict == Verdict::Doubtful && !std::exchange(hasWarned, true))
        report(outcome, step, series);
      if (hasWarned && !mayFail(series))
        break;
    }
    if (!tried.empty())
      findings.tried.push_back(summarize(tried));
    if (!skipped.empty())
      findings.skipped.push_back(summarize(skipped) + ": " + firstReason);
    // Where no bound was given, there is no end to fall short of.
    if (shortage && (series.isDeclared || !series.grows))
      findings.skipped.push_back(series.steps.back().label + ": it would take too much " +
                                 shortage);
    return success();
  }

  void report(const Outcome &outcome, const Variation &step, const Series &series) {
    Location place = UnknownLoc::get(&subject.context);
    std::string culprit = findCulprit(subject, calls);
    InFlightDiagnostic mismatch =
        outcome.verdict == Verdict::Wrong ? emitError(place) : emitWarning(place);
    mismatch << "--verify: with " << step.label << ", " << outcome.text;
    if (!culprit.empty())
      mismatch.attachNote() << culprit;
    if (!mayFail(series) && !std::exchange(hasAdvised, true))
      mismatch.attachNote() << "if such inputs can occur, use --calibrate or --fp32-modules";
  }

  Outcome attempt(const Variation &variation, const Series &series) {
    if (hasState) {
      baseline.reference.reset(); // so that two never fill memory
      baseline.reference = subject.load();
      artifact.resetState();
    }
    calls.clear();
    Outcome worst{Verdict::Agrees};
    for (auto [number, method] : llvm::enumerate(methodsToCall(variation))) {
      Outcome outcome = call(method, variation, static_cast<int>(number), series);
      if (hasState && outcome.verdict != Verdict::Agrees)
        outcome.text += runtime::concat(" (in call ", number + 1, ")");
      if (outcome.verdict > worst.verdict)
        worst = outcome;
      // After a failed call, the two states are not comparable.
      if (worst.verdict > Verdict::Skipped || (hasState && worst.verdict == Verdict::Skipped))
        break;
    }
    return worst;
  }

  std::vector<size_t> methodsToCall(const Variation &variation) const {
    std::vector<size_t> methods;
    for (int round = 0; round < (hasState ? kRounds : 1); ++round)
      for (auto [index, example] : llvm::enumerate(baseline.examples))
        if (hasState || example.isChangedBy(variation))
          methods.insert(methods.end(), hasState ? kCallsInARow : 1, index);
    return methods;
  }

  Outcome call(size_t method, const Variation &variation, int number, const Series &series) {
    if (!hasState)
      calls.clear();
    Tensors actual, expected;
    try {
      calls.push_back({method, baseline.examples[method].inputs(variation, hasState ? number : 0)});
      expected = resultsOf(*baseline.reference, calls.back());
    } catch (const std::exception &error) {
      return {Verdict::Skipped, std::string("LibTorch rejects that: ") + error.what()};
    }
    std::vector<size_t> sources;
    try {
      actual = resultsOf(artifact, calls.back(), &sources);
    } catch (const runtime::Error &error) {
      return {Verdict::Doubtful, std::string("LibTorch runs, but Kiln fails: ") + error.what()};
    }
    if (actual.size() != expected.size())
      return {Verdict::Doubtful, "a list in the result has another length in LibTorch"};
    subject.random.excuse(*artifact.manifest().methods[method], sources, actual, expected);
    drift.reset();
    resultCount = actual.size();
    Outcome worst{Verdict::Agrees};
    for (auto [result, ours, theirs] : llvm::enumerate(actual, expected)) {
      Outcome outcome = judge(result, ours, theirs, variation, series);
      if (outcome.verdict > worst.verdict)
        worst = outcome;
    }
    return worst;
  }

  /// On a result of the last call.
  Outcome judge(size_t result, const HostTensor &ours, const HostTensor &theirs,
                const Variation &variation, const Series &series) {
    size_t method = calls.back().method;
    // A traced scalar that LibTorch reloads as a tensor, which the examples have warned of.
    if (ours.shape == theirs.shape && ours.dtype != theirs.dtype && !subject.narrows(theirs))
      return {Verdict::Agrees};
    const std::vector<double> &magnitudes = baseline.magnitudes[method];
    double usual = (magnitudes.size() == resultCount ? magnitudes[result] : 0) *
                   std::min(1.0, variation.scale);
    bool isNoScale = theirs.size() < kFewElements || theirs.magnitude() < usual * kVanishing;
    double error = subject.errorOf(ours, theirs, isNoScale ? usual : 0);
    double bound = subject.boundFor(theirs);
    // Rounding decides a close `argmax` either way, and what depends on it.
    bool isDecision = !theirs.isFloat() || ours.shape != theirs.shape;
    if (isMixed && isDecision && ours.shape == theirs.shape)
      error = std::min(error, shareThatDiffers(ours, theirs));
    if (error <= bound * kSlack) {
      findings.largestError = std::max(findings.largestError, error);
      return {Verdict::Agrees};
    }

    bool breaksTies = baseline.reference->breaksTies(method);
    if (breaksTies && !theirs.isFloat())
      return {Verdict::Skipped, "the order of equal elements is open"};
    if (variation.scale > 1 && std::isinf(error) && !isFinite(theirs))
      return {Verdict::Skipped, "LibTorch's own results are not finite"};
    if (error <= kSlack * driftAt(result))
      return {Verdict::Skipped, "rounding alone moves LibTorch's results as far as Kiln's differ"};

    // A lone probability that is near zero has few good digits in half precision.
    bool mayBeChance =
        breaksTies || (isMixed && (isDecision || (isNoScale && std::isfinite(error))));
    bool isFault = error > bound * kGross && mayFail(series) && !mayBeChance;
    std::string name = nameOfResult(*artifact.manifest().methods[method], result, resultCount);
    return {isFault ? Verdict::Wrong : Verdict::Doubtful,
            name + (ours.shape == theirs.shape ? describeError(error, bound)
                                               : describeTypes(ours, theirs))};
  }

  double driftAt(size_t result) {
    try {
      if (!drift)
        drift = driftOf(subject, calls);
      return drift->at(result);
    } catch (const std::exception &) {
      // The inputs were at the very edge of what the model accepts, so nothing is learned.
      return 0;
    }
  }

  const Subject &subject;
  LoadedArtifact &artifact;
  Baseline baseline;
  Findings &findings;
  bool hasState;
  bool isMixed;
  bool hasAdvised = false;
  /// The last call, after those that made its state.
  std::vector<Call> calls;
  /// Of the last of them.
  size_t resultCount = 0;
  std::optional<std::vector<double>> drift;
};

} // namespace

LogicalResult explore(const Subject &subject, LoadedArtifact &artifact, Baseline baseline,
                      Findings &findings) {
  return Explorer(subject, artifact, std::move(baseline), findings).run();
}

} // namespace kiln::verify
