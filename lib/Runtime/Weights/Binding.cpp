#include "lib/Runtime/Weights/Binding.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/Execution/Host.h"
#include "lib/Runtime/Weights/Floats.h"
#include "lib/Runtime/Weights/Preparer.h"

#include <algorithm>
#include <cstring>
#include <set>

namespace kiln::runtime {
namespace {

using manifest::ManifestT;

/// The value in `dtype`, with memory of its own.
SharedBytes copyAs(const NamedTensor &entry, manifest::DType dtype) {
  if (entry.tensor.dtype != dtype)
    return SharedBytes::adopt(convertFloats(entry, dtype));
  Mapping copy = Mapping::allocate(entry.tensor.bytes().size());
  std::ranges::copy(entry.tensor.bytes(), copy.data());
  return SharedBytes::adopt(std::move(copy));
}

bool haveEqualBytes(Bytes left, Bytes right) {
  return left.empty() || left.data() == right.data() ||
         std::memcmp(left.data(), right.data(), left.size()) == 0;
}

bool haveEqualValues(const NamedTensor &left, const NamedTensor &right, manifest::DType dtype) {
  if (left.tensor.dtype == right.tensor.dtype)
    return haveEqualBytes(left.tensor.bytes(), right.tensor.bytes());
  return haveEqualBytes(copyAs(left, dtype).bytes, copyAs(right, dtype).bytes);
}

/// For each parameter that the model reads, its new value or null.
std::vector<const NamedTensor *>
match(const ManifestT &manifest, std::span<const NamedTensor> stateDict, const Renaming &renaming) {
  ParameterIndex parameters(manifest);
  std::vector<bool> isRead = findReadParameters(manifest);
  std::vector<const NamedTensor *> given(manifest.parameters.size());
  for (const NamedTensor &entry : stateDict) {
    std::optional<size_t> index = parameters.find(entry.name, renaming);
    if (!index)
      continue;
    const manifest::ParameterT &parameter = *manifest.parameters[*index];
    const TensorView &tensor = entry.tensor;
    // Casting a whole checkpoint to half also casts the counters that only training reads.
    bool dtypeServes = !isRead[*index] || tensor.dtype == parameter.dtype ||
                       (isFloat(tensor.dtype) && isFloat(parameter.dtype));
    if (tensor.shape != parameter.shape || !dtypeServes)
      throw Error(Cause::InvalidArgument, "parameter ", quote(entry.name), " has the wrong ",
                  tensor.shape != parameter.shape ? "shape" : "dtype", ": expected ",
                  formatType(parameter.dtype, parameter.shape), ", got ",
                  formatType(tensor.dtype, tensor.shape));
    if (!isRead[*index])
      continue;
    const NamedTensor *earlier = std::exchange(given[*index], &entry);
    if (!earlier || haveEqualValues(*earlier, entry, parameter.dtype))
      continue;
    if (earlier->name == entry.name)
      throw Error(Cause::InvalidArgument, quote(entry.name),
                  " is given twice, with different values");
    throw Error(Cause::InvalidArgument, quote(earlier->name), " and ", quote(entry.name),
                " are tied in the model, but were given different values");
  }
  return given;
}

/// The parameters that the artifact still has: those it kept, and those that are weights as is.
std::vector<SharedBytes> storedParameters(const Artifact &artifact) {
  std::vector<SharedBytes> stored = artifact.parameters;
  for (size_t i = 0; i < artifact.weights.size(); ++i) {
    const manifest::WeightT &weight = *artifact.manifest->weights[i];
    if (weight.prepare.empty() && artifact.weights[i])
      stored[weight.sources[0]] = artifact.weights[i];
  }
  return stored;
}

[[noreturn]] void reportMissing(const Artifact &artifact, const std::set<uint32_t> &missing) {
  std::vector<std::string> names;
  for (uint32_t index : missing) {
    const std::vector<std::string> &aliases = artifact.manifest->parameters[index]->names;
    if (aliases.empty())
      throw Error(Cause::Unsupported, "a given parameter was combined with a constant that the "
                                      "artifact did not keep; compile the model again");
    names.push_back(aliases.front());
  }
  throw Error(Cause::InvalidArgument, "missing ", quoteAll(names),
              artifact.hasWeights()
                  ? ", which the artifact stores only in combination with the given parameters"
                  : ": the artifact was saved without its weights");
}

/// The weights to rebuild: those with a new source, and those that the artifact lacks.
std::vector<size_t> findStaleWeights(const Artifact &artifact,
                                     std::span<const NamedTensor *const> given,
                                     std::span<const SharedBytes> stored) {
  std::vector<size_t> stale;
  std::set<uint32_t> missing;
  for (size_t i = 0; i < artifact.weights.size(); ++i) {
    const std::vector<uint32_t> &sources = artifact.manifest->weights[i]->sources;
    if (artifact.weights[i] && std::ranges::none_of(sources, [&](auto j) { return given[j]; }))
      continue;
    stale.push_back(i);
    for (uint32_t source : sources)
      if (!given[source] && !stored[source])
        missing.insert(source);
  }
  if (!missing.empty())
    reportMissing(artifact, missing);
  return stale;
}

} // namespace

Artifact bindWeights(const Artifact &artifact, std::span<const NamedTensor> stateDict,
                     const Renaming &renaming, int threads, const KernelSource &kernels) {
  const ManifestT &manifest = *artifact.manifest;
  requireArchitecture(manifest);
  std::vector<const NamedTensor *> given = match(manifest, stateDict, renaming);
  std::vector<SharedBytes> stored = storedParameters(artifact);
  std::vector<size_t> stale = findStaleWeights(artifact, given, stored);
  auto copyOf = [&](size_t i) { return copyAs(*given[i], manifest.parameters[i]->dtype); };

  Artifact bound = artifact;
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] && stored[i])
      stored[i] = copyOf(i);
    if (bound.parameters[i])
      bound.parameters[i] = stored[i];
  }

  Preparer preparer(manifest, artifact.prepareCode.bytes, threads, kernels);
  std::vector<const void *> data(given.size());
  for (size_t i : stale) {
    const manifest::WeightT &weight = *manifest.weights[i];
    if (weight.prepare.empty()) {
      uint32_t source = weight.sources[0];
      bound.weights[i] = stored[source] ? stored[source] : copyOf(source);
      continue;
    }
    // Converting for one weight at a time saves holding a second copy of the checkpoint.
    std::vector<SharedBytes> converted;
    for (uint32_t source : weight.sources) {
      if (stored[source])
        data[source] = stored[source].bytes.data();
      else if (given[source]->tensor.dtype == manifest.parameters[source]->dtype)
        data[source] = given[source]->tensor.data;
      else
        data[source] = converted.emplace_back(copyOf(source)).bytes.data();
    }
    bound.weights[i] = SharedBytes::adopt(preparer.prepare(weight, data));
  }
  return bound;
}

} // namespace kiln::runtime
