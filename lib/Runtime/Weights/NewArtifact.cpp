#include "lib/Runtime/Weights/NewArtifact.h"

#include "lib/Runtime/Artifact/ArtifactWriter.h"
#include "lib/Runtime/Artifact/Validation.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Weights/Preparer.h"

namespace kiln::runtime {

static void checkParameters(const manifest::ManifestT &manifest,
                            std::span<const TensorView> parameters, const std::vector<bool> &keep) {
  if (parameters.size() != manifest.parameters.size() || keep.size() != parameters.size())
    throw Error(Cause::InvalidArgument, "the manifest has ", manifest.parameters.size(),
                " parameters, but ", parameters.size(), " were given and ", keep.size(), " marked");
  std::vector<bool> needed = keep;
  for (const auto &weight : manifest.weights)
    for (uint32_t source : weight->sources)
      needed[source] = true;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const TensorView &given = parameters[i];
    const manifest::ParameterT &declared = *manifest.parameters[i];
    if (needed[i] && (given.dtype != declared.dtype || given.shape != declared.shape ||
                      (!given.data && !given.bytes().empty())))
      throw Error(Cause::InvalidArgument, "parameter ", i, " needs data of type ",
                  formatType(declared.dtype, declared.shape));
  }
}

void writeArtifact(const std::string &path, manifest::ManifestT manifest, Bytes code,
                   Bytes prepareCode, std::span<const TensorView> parameters,
                   const std::vector<bool> &keep, Bytes prepareHere, const KernelSource &kernels) {
  validateManifest(manifest);
  checkParameters(manifest, parameters, keep);

  ArtifactWriter writer(path);
  manifest.code = writer.add(code);
  manifest.prepare_code = prepareCode.empty() ? nullptr : writer.add(prepareCode);
  std::vector<const void *> data;
  for (size_t i = 0; i < parameters.size(); ++i) {
    data.push_back(parameters[i].data);
    manifest.parameters[i]->data = keep[i] ? writer.add(parameters[i].bytes()) : nullptr;
  }
  Preparer preparer(manifest, prepareHere.empty() ? prepareCode : prepareHere, /*threads=*/0,
                    kernels);
  for (auto &weight : manifest.weights)
    weight->data = weight->prepare.empty() ? writer.add(parameters[weight->sources[0]].bytes())
                                           : writer.add(preparer.prepare(*weight, data).bytes());
  writer.finish(manifest);
}

} // namespace kiln::runtime
