#include "lib/Compiler/Calibration.h"

#include "lib/Compiler/Samples.h"
#include "lib/Compiler/Search.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Support/Progress.h"
#include "passes/precision/Passes.h"
#include "passes/precision/Report.h"
#include "passes/precision/Retyping.h"
#include "passes/precision/integers/SampledRanges.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using llvm::BitVector;

namespace kiln {
namespace {

using precision::Plan;
using Results = std::vector<HostTensor>;

/// The search aims at these shares of the bound in turn, since the finished model rounds a little
/// differently from the one that it measures.
constexpr double kAims[] = {0.9, 0.7, 0.4, 0};
/// The reference itself is only this good, so a smaller error cannot be promised.
constexpr double kFloatNoise = 1e-6;

HostTensor switchesFor(const BitVector &low) {
  auto values =
      llvm::map_to_vector(llvm::seq(low.size()), [&](auto i) -> int64_t { return low[i]; });
  return HostTensor::copyOf({manifest::DType::I64, {low.size()}, values.data()});
}

/// A range starts as 0 alone. NaN stays.
void widenRange(ConvOp op, const HostTensor &seen) {
  SmallVector<float> bounds(seen.size());
  if (auto known = op->getAttrOfType<DenseElementsAttr>(precision::kRange);
      known && known.getElementType().isF32() && known.size() == std::ssize(bounds))
    bounds = llvm::to_vector(known.getValues<float>());
  for (auto [i, bound] : llvm::enumerate(bounds))
    if (std::isnan(seen[i]) || (2 * i < bounds.size() ? seen[i] < bound : seen[i] > bound))
      bound = static_cast<float>(seen[i]);
  auto type = RankedTensorType::get(seen.shape, Float32Type::get(op.getContext()));
  op->setAttr(precision::kRange, DenseElementsAttr::get(type, ArrayRef(bounds)));
}

class Calibration {
public:
  Calibration(ModuleOp module, Plan plan, const PrecisionOptions &options, CompileForHost compile)
      : module(module), plan(std::move(plan)), errorBound(options.bound), bound(errorBound.limit()),
        fitsToBound(options.fitsToBound), compile(compile),
        samples(readSamples(module, options.samples)) {}

  LogicalResult run() {
    if (failed(recordRanges()))
      return failure();
    return fitsToBound ? fit() : finish({}, std::nullopt);
  }

private:
  Location place() { return UnknownLoc::get(module.getContext()); }

  /// Tells each convolution that can use it what the samples give it.
  LogicalResult recordRanges() {
    SmallVector<ConvOp> all = precision::convolutionsToSample(plan);
    if (all.empty())
      return success();
    std::unique_ptr<LoadedArtifact> probe = build(plan.settings, {}, precision::returnRanges);
    if (!probe)
      return failure();
    auto methods = llvm::to_vector(module.getOps<func::FuncOp>());
    for (const Sample &sample : samples) {
      auto own = llvm::filter_to_vector(
          all, [&](ConvOp op) { return op->getParentOp() == methods[sample.method]; });
      Results ranges = sample.run(*probe);
      for (auto [op, range] : llvm::zip_equal(own, ranges))
        widenRange(op, range);
    }
    sampled = llvm::count_if(all, precision::hasUsableRange);
    return success();
  }

  LogicalResult fit() {
    // One model, whose switches make any set of ops low, serves for the whole search.
    precision::Settings exactOutputs = plan.settings;
    exactOutputs.keepOutputDType = true;
    std::unique_ptr<LoadedArtifact> switched =
        build(exactOutputs, {}, precision::applyWithSwitches);
    if (!switched)
      return failure();
    BitVector all(plan.leaders.size(), true);
    BitVector none(plan.leaders.size());
    reference = resultsOf(*switched, &none);
    int runs = 0;
    auto measure = [&](const BitVector &low) {
      reportStep("calibrating: run " + Twine(++runs));
      return errorOf(*switched, &low);
    };

    FailureOr<double> error = measure(all);
    if (*error <= bound)
      error = errorWith({});
    if (failed(error) || *error <= bound)
      return failed(error) ? failure() : finish({}, *error);

    PrecisionSearch search(all.size(), bound, measure);
    for (double aim : kAims) {
      BitVector low = aim > 0 ? search.largestSetWithin(aim * bound) : none;
      precision::Exceptions exceptions = exceptionsFor(low, search);
      error = errorWith(exceptions);
      if (failed(error))
        return failure();
      if (*error <= bound && bound >= kFloatNoise)
        return finish(exceptions, *error);
      if (low.none())
        break;
    }
    InFlightDiagnostic refusal = emitError(place()) << "cannot meet " << errorBound.flags();
    if (*error > bound)
      return refusal << ": the error is " << formatError(*error) << " even with every op in fp32"
                     << (plan.settings.keepOutputDType ? "" : ", since the outputs are rounded");
    return refusal << ": that is finer than fp32's own rounding";
  }

  /// Compiles a copy of the module. Null after an error.
  std::unique_ptr<LoadedArtifact> build(const precision::Settings &settings,
                                        const precision::Exceptions &exceptions,
                                        function_ref<void(const Plan &, ModuleOp)> apply) {
    IRMapping copies;
    OwningOpRef<ModuleOp> copy = cast<ModuleOp>(module->clone(copies));
    precision::Exceptions copied;
    for (const auto &[op, reason] : exceptions)
      copied[copies.lookup(op)] = reason;
    FailureOr<Plan> copyPlan = Plan::make(*copy, settings, copied);
    if (failed(copyPlan))
      return nullptr;
    apply(*copyPlan, *copy);
    return LoadedArtifact::of([&](StringRef path) { return succeeded(compile(*copy, path)); });
  }

  /// The samples are one sequence of calls, as far as state goes.
  Results resultsOf(LoadedArtifact &artifact, const BitVector *low) const {
    artifact.resetState();
    Results results;
    Results switches = low ? Results{switchesFor(*low)} : Results();
    for (const Sample &sample : samples)
      llvm::move(sample.run(artifact, switches), std::back_inserter(results));
    return results;
  }

  double errorOf(LoadedArtifact &artifact, const BitVector *low) const {
    try {
      double worst = 0;
      Results results = resultsOf(artifact, low);
      for (auto [actual, expected] : llvm::zip_equal(results, reference))
        worst = std::max(worst, errorBound.errorOf(actual, expected));
      return worst;
    } catch (const runtime::Error &error) {
      // The reference ran, so rounding has tripped one of the model's checks.
      if (error.cause != runtime::Cause::RunFailed)
        throw;
      return INFINITY;
    }
  }

  FailureOr<double> errorWith(const precision::Exceptions &exceptions) {
    std::unique_ptr<LoadedArtifact> artifact = build(plan.settings, exceptions, precision::apply);
    if (!artifact)
      return failure();
    return errorOf(*artifact, nullptr);
  }

  precision::Exceptions exceptionsFor(const BitVector &low, const PrecisionSearch &search) const {
    precision::Exceptions exceptions;
    for (auto [index, op] : llvm::enumerate(plan.leaders))
      if (!low[index])
        exceptions[op] = std::isinf(search.costOf(index)) ? "overflow on the samples"
                                                          : "the most error on the samples";
    return exceptions;
  }

  LogicalResult finish(const precision::Exceptions &exceptions, std::optional<double> error) {
    FailureOr<Plan> fitted = Plan::make(module, plan.settings, exceptions);
    if (failed(fitted))
      return failure();
    precision::report(*fitted, module);
    if (plan.settings.format.bits != 0)
      emitRemark(place()) << "the samples gave ranges to " << sampled << " convolutions";
    if (error)
      emitRemark(place()) << "calibration kept " << exceptions.size() << " of "
                          << plan.leaders.size() << " ops in fp32; the error on the samples is "
                          << formatError(*error);
    if (fitted->low.empty() && !exceptions.empty())
      emitWarning(place()) << "no op can use "
                           << (plan.settings.format.bits ? "integers" : "half precision")
                           << " within " << errorBound.flags();
    precision::apply(*fitted, module);
    if (error || sampled > 0)
      module->setAttr(precision::kCalibrated, UnitAttr::get(module.getContext()));
    return success();
  }

  ModuleOp module;
  Plan plan;
  ErrorBound errorBound;
  double bound;
  bool fitsToBound;
  int64_t sampled = 0;
  CompileForHost compile;
  std::vector<Sample> samples;
  Results reference;
};

} // namespace

LogicalResult calibrate(ModuleOp module, const PrecisionOptions &options,
                        CompileForHost compileForHost) {
  Location place = UnknownLoc::get(module.getContext());
  if (module->hasAttr(precision::kFormat))
    return emitError(place, "--calibrate needs a model that is not yet in mixed precision");
  FailureOr<Plan> plan = Plan::make(module, *options.settings);
  if (failed(plan))
    return failure();
  try {
    return Calibration(module, std::move(*plan), options, compileForHost).run();
  } catch (const std::exception &error) {
    return emitError(place) << "--calibrate: " << std::string(error.what());
  }
}

} // namespace kiln
