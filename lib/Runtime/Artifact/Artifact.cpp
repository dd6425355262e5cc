#include "lib/Runtime/Artifact/Artifact.h"

#include "lib/Runtime/Artifact/ArtifactWriter.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"

#include <algorithm>

namespace kiln::runtime {

void Artifact::save(const std::string &path) const {
  ArtifactWriter writer(path);
  auto add = [&](const SharedBytes &data) { return data ? writer.add(data.bytes) : nullptr; };
  manifest::ManifestT saved = *manifest;
  saved.code = add(code);
  saved.prepare_code = add(prepareCode);
  for (size_t i = 0; i < parameters.size(); ++i)
    saved.parameters[i]->data = add(parameters[i]);
  for (size_t i = 0; i < weights.size(); ++i)
    saved.weights[i]->data = add(weights[i]);
  writer.finish(saved);
}

Artifact Artifact::withoutWeights() const {
  auto isObtainable = [&](uint32_t source) {
    return parameters[source] || !manifest->parameters[source]->names.empty();
  };
  Artifact stripped = *this;
  for (size_t i = 0; i < weights.size(); ++i)
    if (std::ranges::all_of(manifest->weights[i]->sources, isObtainable))
      stripped.weights[i] = {};
  return stripped;
}

bool Artifact::hasWeights() const {
  return std::ranges::all_of(weights, [](const SharedBytes &weight) { return bool(weight); });
}

size_t Artifact::findMethod(std::string_view name) const {
  std::vector<std::string> names;
  for (const auto &method : manifest->methods) {
    if (method->name == name)
      return names.size();
    names.push_back(method->name);
  }
  throw Error(Cause::InvalidArgument, "the model has no method ", quote(name), ", only ",
              quoteAll(names), suggest(name, names));
}

} // namespace kiln::runtime
