#include "lib/Verify/Verify.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Support/Progress.h"
#include "lib/Verify/Exploration.h"
#include "lib/Verify/Original.h"

#include "llvm/ADT/StringExtras.h"

#include <chrono>
#include <cmath>

using namespace mlir;

namespace kiln::verify {
namespace {

bool isAllNan(const HostTensor &tensor) {
  return tensor.size() > 0 && llvm::all_of(llvm::seq(tensor.size()),
                                           [&](size_t index) { return std::isnan(tensor[index]); });
}

class Verifier {
public:
  explicit Verifier(const Subject &subject)
      : subject(subject), place(UnknownLoc::get(&subject.context)), baseline{subject.load()} {}

  LogicalResult verify(LoadedArtifact &artifact) {
    if (failed(compareExamples(artifact)) ||
        failed(explore(subject, artifact, std::move(baseline), findings)))
      return failure();
    warnOfRandomResults(artifact);
    InFlightDiagnostic summary = emitRemark(place);
    summary << "verified against LibTorch: the largest error is "
            << formatError(findings.largestError);
    summary.attachNote() << "tried " << llvm::join(findings.tried, "; ");
    for (const std::string &skipped : findings.skipped)
      summary.attachNote() << "skipped " << skipped;
    return success();
  }

private:
  void warnOfRandomResults(const LoadedArtifact &artifact) {
    std::vector<std::string> names;
    for (const auto &method : artifact.manifest().methods) {
      size_t count = method->outputs.size() + method->inputs.size();
      for (size_t result : llvm::seq(count))
        if (subject.random.has(*method, result))
          names.push_back(nameOfResult(*method, result, count));
    }
    if (!names.empty())
      emitWarning(place)
          << "--verify: Kiln's random numbers cannot equal PyTorch's, so only dtypes "
          << "and shapes were compared for " << llvm::join(names, ", ");
  }

  /// The methods run one after another, so each sees the state that the last one left.
  LogicalResult compareExamples(LoadedArtifact &artifact) {
    const auto &methods = artifact.manifest().methods;
    for (auto [index, method] : llvm::enumerate(methods)) {
      reportStep("comparing " + method->name + " with LibTorch");
      Tensors expected = runOnAnExample(index, *method);
      auto start = std::chrono::steady_clock::now();
      std::vector<size_t> sources;
      Tensors actual = resultsOf(artifact, calls.back(), &sources);
      // LibTorch's first call is mostly its start-up, so it is taken to be as quick as Kiln.
      baseline.seconds +=
          2 * std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      subject.random.excuse(*method, sources, actual, expected);
      if (failed(compare(*method, actual, expected)))
        return failure();
      llvm::transform(expected, std::back_inserter(baseline.magnitudes.emplace_back()),
                      std::mem_fn(&HostTensor::magnitude));
      findings.tried.push_back((methods.size() > 1 ? "'" + method->name + "' on " : "") +
                               baseline.examples.back().describe());
    }
    return success();
  }

  /// Adds an example that LibTorch accepts, and gives its results.
  Tensors runOnAnExample(size_t index, const manifest::MethodT &method) {
    const std::string &file = subject.importOptions.exampleInputs;
    std::optional<Example> given = file.empty() ? std::nullopt : Example::read(method, file);
    if (!file.empty() && !given)
      emitWarning(place) << "--verify: '" << file << "' lacks an input of '" << method.name
                         << "', which is compared on random inputs instead";
    for (int seed = 0;; ++seed) {
      Example example = given.value_or(
          Example(method, seed, seed == 0 ? NamedSizes() : baseline.reference->exampleSizes()));
      try {
        Call call{index, example.inputs()};
        Tensors results = resultsOf(*baseline.reference, call);
        calls.push_back(std::move(call));
        baseline.examples.push_back(std::move(example));
        return results;
      } catch (const std::exception &error) {
        if (given || seed + 1 == Example::kSeeds)
          throw runtime::Error(runtime::Cause::RunFailed, "LibTorch fails on ",
                               given ? "the example inputs: "
                                     : "random inputs, so give --example-inputs: ",
                               error.what());
      }
    }
  }

  LogicalResult compare(const manifest::MethodT &method, const Tensors &actual,
                        const Tensors &expected) {
    if (actual.size() != expected.size())
      return emitError(place) << "--verify: '" << method.name << "' has "
                              << actual.size() - method.inputs.size() << " outputs, but "
                              << expected.size() - method.inputs.size() << " in LibTorch";
    for (auto [result, ours, theirs] : llvm::enumerate(actual, expected)) {
      std::string name = nameOfResult(method, result, actual.size());
      bool typesDiffer =
          ours.shape != theirs.shape || (ours.dtype != theirs.dtype && !subject.narrows(theirs));
      if (typesDiffer && ours.shape == theirs.shape &&
          baseline.reference->hasTracedScalars(calls.back().method)) {
        emitWarning(place) << name << " is " << ours.type() << ", as in the traced program, but "
                           << theirs.type() << " in LibTorch, which reloads scalars as tensors";
        continue;
      }
      if (result + method.inputs.size() < actual.size() && isAllNan(theirs))
        emitWarning(place) << "--verify: " << name << " is all NaN in LibTorch, which proves "
                           << "little; give --example-inputs that the model is meant for";
      double error = subject.errorOf(ours, theirs);
      double bound = subject.boundFor(theirs);
      findings.largestError = std::max(findings.largestError, error);
      if (!typesDiffer && error <= bound) {
        if (subject.hasOpenSigns && subject.options.precision.bound.errorOf(ours, theirs) > bound)
          emitWarning(place)
              << "--verify: " << name << " has other signs than in LibTorch, as "
              << "eigenvectors and singular vectors may; only magnitudes were compared";
        continue;
      }
      std::string culprit = findCulprit(subject, calls);
      InFlightDiagnostic mismatch = emitError(place) << "--verify: " << name;
      mismatch << (typesDiffer ? describeTypes(ours, theirs) : describeError(error, bound));
      if (!culprit.empty())
        mismatch.attachNote() << culprit;
      if (subject.hasOpenSigns)
        mismatch.attachNote() << "a model must not depend on the signs of eigenvectors or singular "
                              << "vectors, nor on their basis where values are equal or missing";
      return mismatch;
    }
    return success();
  }

  const Subject &subject;
  Location place;
  Baseline baseline;
  std::vector<Call> calls;
  Findings findings;
};

LogicalResult compileAndCompare(ModuleOp module, const Subject &subject,
                                const CompileOptions &options, StringRef path) {
  Verifier verifier(subject);
  std::unique_ptr<LoadedArtifact> artifact = LoadedArtifact::of(
      [&](StringRef scratch) { return succeeded(compile(module, options, scratch)); });
  if (!artifact || failed(verifier.verify(*artifact)))
    return failure();
  artifact->save(path.str());
  return success();
}

LogicalResult verifyAgainst(const std::string &original, ModuleOp module,
                            const ImportOptions &given, const CompileOptions &options,
                            StringRef path) {
  ImportOptions importOptions = importOptionsOf(module);
  importOptions.exampleInputs = given.exampleInputs;
  CompileOptions compared = options;
  if (!compared.precision.settings)
    compared.precision = precisionOf(module);
  Subject subject{original, importOptions, compared, *module.getContext()};
  subject.isEdited = true;
  {
    ScopedDiagnosticHandler quiet(module.getContext(), [](Diagnostic &) { return success(); });
    // Which results are random, or have open signs, shows in the operators of the original.
    OwningOpRef<ModuleOp> imported = subject.load()->import();
    subject.random = RandomResults(*imported);
    subject.hasOpenSigns = leavesSignsOpen(*imported);
  }
  return compileAndCompare(module, subject, options, path);
}

} // namespace
} // namespace kiln::verify

LogicalResult kiln::compileAndVerify(ModuleOp module, StringRef modelPath, StringRef original,
                                     const ImportOptions &importOptions,
                                     const CompileOptions &options, StringRef path) {
  MLIRContext &context = *module.getContext();
  try {
    if (!original.empty() || !verify::isModelFile(modelPath))
      return verify::verifyAgainst(original.empty() ? verify::findOriginal(module) : original.str(),
                                   module, importOptions, options, path);
    verify::Subject subject{modelPath,
                            importOptions,
                            options,
                            context,
                            verify::RandomResults(module),
                            verify::leavesSignsOpen(module)};
    return verify::compileAndCompare(module, subject, options, path);
  } catch (const std::exception &error) {
    return emitError(UnknownLoc::get(&context)) << "--verify: " << std::string(error.what());
  }
}
