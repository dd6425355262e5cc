#include "lib/Runtime/Weights/Binding.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/Execution/Host.h"
#include "lib/Runtime/Weights/Preparer.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

namespace kiln::runtime {
namespace {

using manifest::ManifestT;

/// Finds a parameter by any of its names.
class ParameterNames {
public:
  ParameterNames(const ManifestT &manifest, std::string_view prefix) : prefix(prefix) {
    for (size_t i = 0; i < manifest.parameters.size(); ++i)
      for (const std::string &name : manifest.parameters[i]->names)
        indices.emplace(name, i);
  }

  /// The dot that ends a prefix may be left out.
  std::optional<size_t> find(const std::string &name) const {
    auto found = indices.find(prefix + name);
    if (found == indices.end() && !prefix.empty())
      found = indices.find(prefix + "." + name);
    return found == indices.end() ? std::nullopt : std::optional(found->second);
  }

  /// What the user may have meant by a name that was not found.
  std::string hint(const std::string &name) const {
    std::vector<std::string> known;
    for (const auto &[candidate, index] : indices) {
      if (candidate == name)
        return "; the names need no prefix";
      if (candidate.ends_with("." + name))
        return concat("; it has ", quote(candidate), ", so try the prefix ",
                      quote(candidate.substr(0, candidate.size() - name.size())));
      known.push_back(candidate);
    }
    return suggest(prefix + name, known);
  }

private:
  std::string prefix;
  std::map<std::string, size_t> indices;
};

bool haveEqualBytes(Bytes left, Bytes right) {
  return left.empty() || left.data() == right.data() ||
         std::memcmp(left.data(), right.data(), left.size()) == 0;
}

/// For each parameter, its new value or null.
std::vector<const NamedTensor *>
match(const ManifestT &manifest, std::span<const NamedTensor> stateDict, std::string_view prefix) {
  ParameterNames names(manifest, prefix);
  std::vector<std::string> unknown;
  for (const NamedTensor &entry : stateDict)
    if (!names.find(entry.name))
      unknown.push_back(entry.name);
  if (!unknown.empty())
    throw Error(Cause::InvalidArgument, "the model has no parameter named ", quoteAll(unknown),
                prefix.empty() ? "" : " under the prefix " + quote(prefix),
                names.hint(unknown.front()));

  std::vector<const NamedTensor *> given(manifest.parameters.size());
  for (const NamedTensor &entry : stateDict) {
    size_t index = *names.find(entry.name);
    const manifest::ParameterT &parameter = *manifest.parameters[index];
    const TensorView &tensor = entry.tensor;
    if (tensor.shape != parameter.shape || tensor.dtype != parameter.dtype)
      throw Error(Cause::InvalidArgument, "parameter ", quote(entry.name), " has the wrong ",
                  tensor.shape != parameter.shape ? "shape" : "dtype", ": expected ",
                  formatType(parameter.dtype, parameter.shape), ", got ",
                  formatType(tensor.dtype, tensor.shape));
    if (given[index] && !haveEqualBytes(given[index]->tensor.bytes(), tensor.bytes()))
      throw Error(Cause::InvalidArgument, quote(given[index]->name), " and ", quote(entry.name),
                  " are tied in the model, but were given different values");
    given[index] = &entry;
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

SharedBytes copyOf(Bytes bytes) {
  Mapping copy = Mapping::allocate(bytes.size());
  std::ranges::copy(bytes, copy.data());
  return SharedBytes::adopt(std::move(copy));
}

} // namespace

Artifact bindWeights(const Artifact &artifact, std::span<const NamedTensor> stateDict,
                     std::string_view prefix, int threads) {
  const ManifestT &manifest = *artifact.manifest;
  requireArchitecture(manifest);
  std::vector<const NamedTensor *> given = match(manifest, stateDict, prefix);
  std::vector<SharedBytes> stored = storedParameters(artifact);
  std::vector<size_t> stale = findStaleWeights(artifact, given, stored);

  Artifact bound = artifact;
  std::vector<const void *> data;
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] && stored[i])
      stored[i] = copyOf(given[i]->tensor.bytes());
    if (bound.parameters[i])
      bound.parameters[i] = stored[i];
    data.push_back(given[i] ? given[i]->tensor.data : stored[i].bytes.data());
  }

  Preparer preparer(manifest, artifact.prepareCode.bytes, threads);
  for (size_t i : stale) {
    const manifest::WeightT &weight = *manifest.weights[i];
    if (!weight.prepare.empty())
      bound.weights[i] = SharedBytes::adopt(preparer.prepare(weight, data));
    else if (uint32_t source = weight.sources[0]; stored[source])
      bound.weights[i] = stored[source];
    else
      bound.weights[i] = copyOf(given[source]->tensor.bytes());
  }
  return bound;
}

} // namespace kiln::runtime
