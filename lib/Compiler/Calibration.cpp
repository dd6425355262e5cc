#include "lib/Compiler/Calibration.h"

#include "dialects/kiln/Signature.h"
#include "lib/Compiler/LoadedArtifact.h"
#include "lib/Compiler/Search.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/TensorFiles/TensorFile.h"
#include "lib/Support/Progress.h"
#include "passes/precision/Passes.h"
#include "passes/precision/Report.h"
#include "passes/precision/Retyping.h"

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

/// One call of one method.
struct Sample {
  std::string file;
  size_t method;
  std::vector<HostTensor> inputs;
};

/// A file serves each method whose inputs it has.
std::vector<Sample> readSamples(ModuleOp module, ArrayRef<std::string> paths) {
  auto methods = llvm::to_vector(module.getOps<func::FuncOp>());
  std::vector<Sample> samples;
  for (const std::string &path : paths) {
    runtime::TensorFile file(path);
    std::string missing;
    for (auto [index, method] : llvm::enumerate(methods)) {
      Sample sample{path, index};
      for (unsigned i = 0; i < method.getNumArguments(); ++i)
        if (const runtime::TensorView *tensor =
                file.findInput(signature::inputName(method, i), i, method.getNumArguments()))
          sample.inputs.push_back(HostTensor::copyOf(*tensor));
        else if (missing.empty())
          missing = signature::inputName(method, i);
      if (!sample.inputs.empty() && sample.inputs.size() == method.getNumArguments())
        samples.push_back(std::move(sample));
    }
    if (!missing.empty() && (samples.empty() || samples.back().file != path))
      throw runtime::Error(runtime::Cause::InvalidArgument, "'", path, "' has no tensor named '",
                           missing, "'");
  }
  if (samples.empty())
    throw runtime::Error(runtime::Cause::InvalidArgument, "the model has no inputs");
  for (auto [index, method] : llvm::enumerate(methods))
    if (method.getNumArguments() > 0 && method.getNumResults() > 0 &&
        llvm::none_of(samples, [&](const Sample &sample) { return sample.method == index; }))
      emitWarning(UnknownLoc::get(module.getContext()))
          << "no --calibrate file has the inputs of '" << method.getName()
          << "', so its error is not bounded";
  return samples;
}

HostTensor switchesFor(const BitVector &low) {
  auto values =
      llvm::map_to_vector(llvm::seq(low.size()), [&](auto i) -> int64_t { return low[i]; });
  return HostTensor::copyOf({manifest::DType::I64, {low.size()}, values.data()});
}

class Calibration {
public:
  Calibration(ModuleOp module, Plan plan, const PrecisionOptions &options, CompileForHost compile)
      : module(module), plan(std::move(plan)), bound(options.maxError), compile(compile),
        samples(readSamples(module, options.samples)) {}

  LogicalResult run() {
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
    InFlightDiagnostic refusal = emitError(place())
                                 << "cannot meet --max-error " << formatError(bound);
    if (*error > bound)
      return refusal << ": the error is " << formatError(*error) << " even with every op in fp32"
                     << (plan.settings.keepOutputDType ? "" : ", since the outputs are rounded");
    return refusal << ": that is finer than fp32's own rounding";
  }

private:
  Location place() { return UnknownLoc::get(module.getContext()); }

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
    for (const Sample &sample : samples) {
      std::vector<HostTensor> inputs = sample.inputs;
      if (low)
        inputs.push_back(switchesFor(*low));
      try {
        llvm::move(artifact.run(sample.method, std::move(inputs)), std::back_inserter(results));
      } catch (const runtime::Error &error) {
        throw runtime::Error(error.cause, "'", sample.file, "': ", error.what());
      }
    }
    return results;
  }

  double errorOf(LoadedArtifact &artifact, const BitVector *low) const {
    try {
      double worst = 0;
      Results results = resultsOf(artifact, low);
      for (auto [actual, expected] : llvm::zip_equal(results, reference))
        worst = std::max(worst, scaledError(actual, expected));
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

  LogicalResult finish(const precision::Exceptions &exceptions, double error) {
    FailureOr<Plan> fitted = Plan::make(module, plan.settings, exceptions);
    if (failed(fitted))
      return failure();
    precision::report(*fitted, module);
    emitRemark(place()) << "calibration kept " << exceptions.size() << " of " << plan.leaders.size()
                        << " ops in fp32; the error on the samples is " << formatError(error);
    if (fitted->low.empty() && !exceptions.empty())
      emitWarning(place()) << "no op can use half precision within --max-error "
                           << formatError(bound);
    precision::apply(*fitted, module);
    module->setAttr(precision::kCalibrated, UnitAttr::get(module.getContext()));
    return success();
  }

  ModuleOp module;
  Plan plan;
  double bound;
  CompileForHost compile;
  std::vector<Sample> samples;
  Results reference;
};

} // namespace

LogicalResult calibrate(ModuleOp module, DType half, const PrecisionOptions &options,
                        CompileForHost compileForHost) {
  Location place = UnknownLoc::get(module.getContext());
  if (module->hasAttr(precision::kHalf))
    return emitError(place, "--calibrate needs a model that is not yet in mixed precision");
  FailureOr<Plan> plan = Plan::make(
      module, {half,
               options.keepOutputDType,
               {options.fp32Ops, options.halfOps, options.fp32Modules, options.halfModules}});
  if (failed(plan))
    return failure();
  try {
    return Calibration(module, std::move(*plan), options, compileForHost).run();
  } catch (const std::exception &error) {
    return emitError(place) << "--calibrate: " << std::string(error.what());
  }
}

} // namespace kiln
