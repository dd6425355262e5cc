#include "lib/Verify/Verify.h"

#include "lib/Import/Reference.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Support/Progress.h"
#include "lib/Verify/Examples.h"

#include <cmath>

using namespace mlir;

namespace kiln {
namespace {

using Tensors = std::vector<HostTensor>;

constexpr double kOriginalBound = 1e-3;

/// A model that is half already rounds at every step, and not always where LibTorch does.
double roundingAllowance(manifest::DType dtype) {
  return dtype == manifest::DType::F16 ? 5e-3 : dtype == manifest::DType::BF16 ? 3e-2 : 0;
}

Tensors runReference(Reference &reference, size_t method, const Tensors &inputs) {
  auto views = llvm::map_to_vector(inputs, [](const HostTensor &input) {
    return runtime::TensorView{input.dtype, input.shape, input.bytes.data()};
  });
  Tensors outputs;
  reference.run(method, views, [&](const runtime::TensorView &output) {
    outputs.push_back(HostTensor::copyOf(output));
  });
  return outputs;
}

std::string typeOf(const HostTensor &tensor) {
  return runtime::formatType(tensor.dtype, tensor.shape);
}

bool isAllNan(const HostTensor &tensor) {
  return tensor.size() > 0 && llvm::all_of(llvm::seq(tensor.size()),
                                           [&](size_t index) { return std::isnan(tensor[index]); });
}

class Verifier {
public:
  Verifier(StringRef modelPath, const ImportOptions &importOptions, const CompileOptions &options,
           MLIRContext &context)
      : modelPath(modelPath), importOptions(importOptions), options(options), context(context),
        place(UnknownLoc::get(&context)), reference(modelPath, importOptions, context) {}

  /// The methods run one after another, so each sees the state that the last one left.
  LogicalResult verify(Trial &trial) {
    for (auto [index, method] : llvm::enumerate(trial.manifest().methods)) {
      reportStep("comparing " + method->name + " with LibTorch");
      Tensors expected = runOnAnExample(index, *method);
      Tensors actual = trial.run(index, examples.back());
      actual.resize(method->outputs.size());
      if (failed(compare(index, *method, actual, expected)))
        return failure();
    }
    emitRemark(place) << "verified against LibTorch: the largest error is " << formatError(worst);
    return success();
  }

private:
  double boundFor(const HostTensor &expected) const {
    return std::max(options.precision.half ? options.precision.maxError : kOriginalBound,
                    roundingAllowance(expected.dtype));
  }

  /// Adds inputs that LibTorch accepts to `examples`, and gives its results.
  Tensors runOnAnExample(size_t index, const manifest::MethodT &method) {
    std::optional<Tensors> given;
    if (!importOptions.exampleInputs.empty())
      given = readExample(method, importOptions.exampleInputs);
    if (!importOptions.exampleInputs.empty() && !given)
      emitWarning(place) << "--verify: '" << importOptions.exampleInputs << "' lacks an input of '"
                         << method.name << "', which is compared on random inputs instead";
    Tensors &inputs = examples.emplace_back();
    for (int attempt = 0;; ++attempt) {
      inputs = given ? *given : seededExample(method, attempt);
      try {
        return runReference(reference, index, inputs);
      } catch (const std::exception &error) {
        if (given || attempt + 1 == kSeededExamples)
          throw runtime::Error(runtime::Cause::RunFailed, "LibTorch fails on ",
                               given ? "the example inputs: "
                                     : "random inputs, so give --example-inputs: ",
                               error.what());
      }
    }
  }

  LogicalResult compare(size_t index, const manifest::MethodT &method, const Tensors &actual,
                        const Tensors &expected) {
    if (actual.size() != expected.size())
      return emitError(place) << "--verify: '" << method.name << "' has " << actual.size()
                              << " outputs, but " << expected.size() << " in LibTorch";
    for (auto [output, ours, theirs] : llvm::zip_equal(method.outputs, actual, expected)) {
      std::string name = output->name + " of '" + method.name + "'";
      bool isNarrowed = options.precision.half && !options.precision.keepOutputDType &&
                        theirs.dtype == manifest::DType::F32;
      bool typesDiffer = ours.shape != theirs.shape || (ours.dtype != theirs.dtype && !isNarrowed);
      if (typesDiffer && ours.shape == theirs.shape && reference.hasTracedScalars(index)) {
        emitWarning(place) << name << " is " << typeOf(ours) << ", as in the traced program, but "
                           << typeOf(theirs) << " in LibTorch, which reloads scalars as tensors";
        continue;
      }
      if (isAllNan(theirs))
        emitWarning(place) << "--verify: " << name << " is all NaN in LibTorch, which proves "
                           << "little; give --example-inputs that the model is meant for";
      double error = scaledError(ours, theirs);
      worst = std::max(worst, error);
      if (!typesDiffer && error <= boundFor(theirs))
        continue;
      std::string culprit = findCulprit(index);
      InFlightDiagnostic mismatch = emitError(place) << "--verify: " << name;
      if (typesDiffer)
        mismatch << " is " << typeOf(ours) << ", but " << typeOf(theirs) << " in LibTorch";
      else
        mismatch << " differs from LibTorch's by " << formatError(error) << ", more than "
                 << formatError(boundFor(theirs));
      if (!culprit.empty())
        mismatch.attachNote() << culprit;
      return mismatch;
    }
    return success();
  }

  /// Compiles the model again, with the result of each submodule as an output.
  std::string findCulprit(size_t method) {
    // With other outputs, calibration would make another model.
    if (!options.precision.samples.empty())
      return "calibration bounds the error only on its samples: add inputs like these to them";
    ScopedDiagnosticHandler quiet(&context, [](Diagnostic &) { return success(); });
    try {
      Reference exposed(modelPath, importOptions, context);
      std::vector<std::string> paths = exposed.exposeSubmodules(method);
      if (paths.empty())
        return "";
      CompileOptions exact = options;
      exact.precision.keepOutputDType = true;
      std::unique_ptr<Trial> trial = Trial::of(
          [&](StringRef path) { return succeeded(compile(*exposed.import(), exact, path)); });
      if (!trial)
        return "";
      Tensors actual, expected;
      for (size_t each = 0; each <= method; ++each) {
        actual = trial->run(each, examples[each]);
        expected = runReference(exposed, each, examples[each]);
      }
      for (auto [path, ours, theirs] : llvm::zip(paths, actual, expected))
        if (double error = scaledError(ours, theirs); error > boundFor(theirs))
          return "the first module that diverges is " + path + ", by " + formatError(error);
      return "no submodule's result diverges, so the cause is in the method's own code, or builds "
             "up gradually";
    } catch (const std::exception &error) {
      return std::string("cannot tell which module diverges: ") + error.what();
    }
  }

  StringRef modelPath;
  const ImportOptions &importOptions;
  const CompileOptions &options;
  MLIRContext &context;
  Location place;
  Reference reference;
  std::vector<Tensors> examples;
  double worst = 0;
};

} // namespace

LogicalResult compileAndVerify(ModuleOp module, StringRef modelPath,
                               const ImportOptions &importOptions, const CompileOptions &options,
                               StringRef path) {
  MLIRContext &context = *module.getContext();
  try {
    Verifier verifier(modelPath, importOptions, options, context);
    std::unique_ptr<Trial> trial =
        Trial::of([&](StringRef scratch) { return succeeded(compile(module, options, scratch)); });
    if (!trial || failed(verifier.verify(*trial)))
      return failure();
    trial->save(path.str());
    return success();
  } catch (const std::exception &error) {
    return emitError(UnknownLoc::get(&context)) << "--verify: " << std::string(error.what());
  }
}

} // namespace kiln
