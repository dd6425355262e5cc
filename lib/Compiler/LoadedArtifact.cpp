#include "lib/Compiler/LoadedArtifact.h"

#include "lib/Plugin/Externs.h"
#include "lib/Runtime/Base/Error.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"

namespace kiln {

std::unique_ptr<LoadedArtifact>
LoadedArtifact::of(llvm::function_ref<bool(llvm::StringRef)> write) {
  llvm::SmallString<128> path;
  if (std::error_code error = llvm::sys::fs::createTemporaryFile("unsaved", "kiln", path))
    throw runtime::Error(runtime::Cause::Io, "cannot make a temporary file: ", error.message());
  llvm::FileRemover remover(path);
  return write(path) ? std::make_unique<LoadedArtifact>(path.str().str()) : nullptr;
}

LoadedArtifact::LoadedArtifact(const std::string &path)
    : artifact(runtime::Artifact::load(path, /*threads=*/0)),
      context(runtime::Model(artifact, /*device=*/std::nullopt, suppliedKernels()), /*threads=*/0) {
  resetState();
}

void LoadedArtifact::resetState() {
  context.resetState();
  context.seed(0);
}

std::vector<HostTensor> LoadedArtifact::run(size_t method, std::vector<HostTensor> inputs) {
  std::vector<kiln_tensor> tensors;
  tensors.reserve(inputs.size());
  for (HostTensor &input : inputs)
    tensors.push_back({input.bytes.data(), input.shape.data(),
                       static_cast<int32_t>(input.shape.size()), kiln_dtype(input.dtype)});
  std::vector<HostTensor> results;
  for (const kiln_tensor &output : context.run(method, tensors))
    results.push_back(HostTensor::copyOf({static_cast<manifest::DType>(output.dtype),
                                          {output.shape, output.shape + output.rank},
                                          output.data}));
  for (size_t i = 0; i < inputs.size(); ++i)
    if (manifest().methods[method]->inputs[i]->written)
      results.push_back(std::move(inputs[i]));
  return results;
}

std::span<const runtime::SiteProfile> LoadedArtifact::profile(size_t method,
                                                              std::vector<HostTensor> inputs) {
  context.setProfiling(true);
  run(method, std::move(inputs));
  return context.profile();
}

} // namespace kiln
