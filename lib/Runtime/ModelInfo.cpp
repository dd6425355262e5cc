#include "lib/Runtime/ModelInfo.h"

#include "lib/Runtime/Base/TensorView.h"

namespace kiln::runtime {

static constexpr const char *kNoNames[kMaxRank] = {};

ModelInfo::ModelInfo(const manifest::ManifestT &manifest) {
  for (const auto &method : manifest.methods) {
    Method &entry = methods.emplace_back();
    entry.info = {method->name.c_str(), method->inputs.size(), method->outputs.size()};
    for (const auto &input : method->inputs)
      entry.inputs.push_back(describe(*input));
    for (const auto &output : method->outputs)
      entry.outputs.push_back(describe(*output));
  }
  for (const auto &parameter : manifest.parameters)
    if (!parameter->names.empty())
      parameters.push_back(describe(*parameter));
}

kiln_tensor_info ModelInfo::describe(const manifest::TensorT &tensor) {
  std::vector<int64_t> &shape = shapes.emplace_back();
  std::vector<const char *> &sizeNames = nameLists.emplace_back();
  for (const auto &dim : tensor.shape) {
    bool fixed = dim->expression.empty();
    shape.push_back(fixed ? dim->size : -1);
    sizeNames.push_back(fixed ? nullptr : dim->expression.c_str());
  }
  return {.name = tensor.name.c_str(),
          .dtype = kiln_dtype(tensor.dtype),
          .rank = int32_t(shape.size()),
          .shape = shape.data(),
          .size_names = sizeNames.data(),
          .aliases = kNoNames,
          .written = tensor.written};
}

kiln_tensor_info ModelInfo::describe(const manifest::ParameterT &parameter) {
  std::vector<const char *> &aliases = nameLists.emplace_back();
  for (const std::string &alias : std::span(parameter.names).subspan(1))
    aliases.push_back(alias.c_str());
  aliases.push_back(nullptr);
  return {.name = parameter.names.front().c_str(),
          .dtype = kiln_dtype(parameter.dtype),
          .rank = int32_t(parameter.shape.size()),
          .shape = parameter.shape.data(),
          .size_names = kNoNames,
          .aliases = aliases.data()};
}

} // namespace kiln::runtime
