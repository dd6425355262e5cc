#include "lib/Compiler/Samples.h"

#include "dialects/kiln/Signature.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/TensorFiles/TensorFile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace kiln {

std::vector<HostTensor> Sample::run(LoadedArtifact &artifact, ArrayRef<HostTensor> more) const {
  std::vector<HostTensor> all = inputs;
  llvm::append_range(all, more);
  try {
    return artifact.run(method, std::move(all));
  } catch (const runtime::Error &error) {
    throw runtime::Error(error.cause, "'", file, "': ", error.what());
  }
}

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

} // namespace kiln
