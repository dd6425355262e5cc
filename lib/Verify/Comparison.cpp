#include "lib/Verify/Comparison.h"

#include "dialects/ts/Ops.h"
#include "lib/Import/LibTorch.h"
#include "lib/Runtime/Artifact/Leaves.h"
#include "lib/Runtime/Artifact/States.h"

using namespace mlir;

namespace kiln::verify {
namespace {

constexpr double kOriginalBound = 1e-3;

/// A model that is half already rounds at every step, and not always where LibTorch does.
double roundingAllowance(manifest::DType dtype) {
  return dtype == manifest::DType::F16 ? 5e-3 : dtype == manifest::DType::BF16 ? 3e-2 : 0;
}

HostTensor magnitudesOf(HostTensor tensor) {
  for (size_t index : llvm::seq(tensor.size()))
    tensor.set(index, std::abs(tensor[index]));
  return tensor;
}

SmallVector<runtime::TensorView> viewsOf(const Tensors &tensors) {
  return llvm::map_to_vector(tensors, [](const HostTensor &tensor) {
    return runtime::TensorView{tensor.dtype, tensor.shape, tensor.bytes.data()};
  });
}

template <typename Model>
Tensors lastResultsOf(Model &model, ArrayRef<Call> calls) {
  for (const Call &call : calls.drop_back())
    resultsOf(model, call);
  return resultsOf(model, calls.back());
}

} // namespace

std::unique_ptr<Reference> Subject::load() const {
  return LibTorch::load("comparing with LibTorch").reference(path, importOptions, context);
}

double Subject::boundFor(const HostTensor &expected) const {
  return std::max(options.precision.settings ? options.precision.bound.limit() : kOriginalBound,
                  roundingAllowance(expected.dtype));
}

double Subject::errorOf(const HostTensor &actual, const HostTensor &expected,
                        double leastScale) const {
  double error = options.precision.bound.errorOf(actual, expected, leastScale);
  if (!hasOpenSigns || error <= boundFor(expected) || !actual.isFloat() || !expected.isFloat())
    return error;
  return options.precision.bound.errorOf(magnitudesOf(actual), magnitudesOf(expected), leastScale);
}

bool Subject::narrows(const HostTensor &expected) const {
  return options.precision.settings && !options.precision.settings->keepOutputDType &&
         expected.dtype == manifest::DType::F32;
}

bool leavesSignsOpen(ModuleOp module) {
  bool found = false;
  module.walk([&](ts::OperatorOp op) {
    StringRef name = op.getCallee();
    if (name.starts_with("aten::") && (name.ends_with("svd") || name.ends_with("eigh")))
      for (OpResult result : op.getResults()) {
        bool isValues = result.getResultNumber() == (name.ends_with("svd") ? 1 : 0);
        found |= !isValues && !result.use_empty();
      }
  });
  return found;
}

Tensors resultsOf(Reference &reference, const Call &call) {
  Tensors results;
  reference.run(call.method, viewsOf(call.inputs), [&](const runtime::TensorView &result) {
    results.push_back(HostTensor::copyOf(result));
  });
  return results;
}

Tensors resultsOf(LoadedArtifact &artifact, const Call &call, std::vector<size_t> *sources) {
  const manifest::MethodT &method = *artifact.manifest().methods[call.method];
  Tensors given = artifact.run(call.method, call.inputs);
  ArrayRef<HostTensor> written = ArrayRef(given).drop_front(method.outputs.size());
  runtime::Leaves leaves(method, viewsOf(given));
  Tensors results;
  llvm::transform(leaves.tensors, std::back_inserter(results), HostTensor::copyOf);
  for (auto [input, spec] : llvm::zip_equal(call.inputs, method.inputs))
    results.push_back(spec->written ? written.consume_front() : input);
  if (sources) {
    *sources = leaves.sources;
    for (size_t input : llvm::seq(method.inputs.size()))
      sources->push_back(method.outputs.size() + input);
  }
  return results;
}

std::string nameOfResult(const manifest::MethodT &method, size_t result, size_t count) {
  size_t outputs = count - method.inputs.size();
  return (result < outputs
              ? "output" + std::to_string(result)
              : "what is written to input '" + method.inputs[result - outputs]->name + "'") +
         " of '" + method.name + "'";
}

std::string describeTypes(const HostTensor &actual, const HostTensor &expected) {
  return " is " + actual.type() + ", but " + expected.type() + " in LibTorch";
}

std::string describeError(double error, double bound) {
  return " differs from LibTorch's by " + formatError(error) + ", more than " + formatError(bound);
}

std::vector<double> driftOf(const Subject &subject, ArrayRef<Call> calls) {
  auto nudged = [&](int direction) {
    std::unique_ptr<Reference> reference = subject.load();
    reference->nudge(direction);
    return lastResultsOf(*reference, calls);
  };
  std::vector<double> drift;
  for (auto [up, down] : llvm::zip(nudged(1), nudged(-1)))
    drift.push_back(scaledError(up, down));
  return drift;
}

std::string findCulprit(const Subject &subject, ArrayRef<Call> calls) {
  if (subject.isEdited)
    return "the IR was compared with '" + subject.path.str() +
           "'; --verify on that file tells whether the cause is a change to the IR";
  // With other outputs, calibration would make another model.
  if (!subject.options.precision.samples.empty())
    return "calibration bounds the error only on its samples: add inputs like these to them";
  ScopedDiagnosticHandler quiet(&subject.context, [](Diagnostic &) { return success(); });
  try {
    std::unique_ptr<Reference> exposed = subject.load();
    std::vector<std::string> paths = exposed->exposeSubmodules(calls.back().method);
    if (paths.empty())
      return "";
    CompileOptions exact = subject.options;
    if (exact.precision.settings)
      exact.precision.settings->keepOutputDType = true;
    // More outputs make other kernels.
    exact.schedules = exact.savedSchedules = "";
    std::unique_ptr<LoadedArtifact> artifact = LoadedArtifact::of(
        [&](StringRef path) { return succeeded(compile(*exposed->import(), exact, path)); });
    if (!artifact || runtime::drawsRandomNumbers(artifact->manifest()))
      return "";
    for (auto [path, ours, theirs] :
         llvm::zip(paths, lastResultsOf(*artifact, calls), lastResultsOf(*exposed, calls)))
      if (double error = subject.errorOf(ours, theirs); error > subject.boundFor(theirs))
        return "the first module that diverges is " + path + ", by " + formatError(error);
    return "no submodule's result diverges, so the cause is in the method's own code, or builds "
           "up gradually";
  } catch (const std::exception &error) {
    return std::string("cannot tell which module diverges: ") + error.what();
  }
}

} // namespace kiln::verify
