#include "lib/Runtime/Artifact/Describe.h"

#include "lib/Runtime/Artifact/States.h"
#include "lib/Runtime/Execution/ExternalKernels.h"
#include "lib/Runtime/Execution/Host.h"
#include <nlohmann/json.hpp>

namespace kiln::runtime {

using namespace manifest;
using Json = nlohmann::ordered_json;

static const char *kindName(Kind kind) {
  static constexpr const char *kNames[] = {"tensor", "int",  "float", "bool",       "none",
                                           "tuple",  "list", "dict",  "padded_list"};
  static_assert(std::size(kNames) == size_t(Kind::MAX) + 1);
  return kNames[size_t(kind)];
}

template <typename Items, typename Describe>
static Json describeEach(const Items &items, Describe describe) {
  Json list = Json::array();
  for (const auto &item : items)
    list.push_back(describe(*item));
  return list;
}

static Json describeTensor(const TensorT &tensor) {
  auto size = [](const DimT &dim) {
    return dim.expression.empty() ? Json(dim.size) : Json(dim.expression);
  };
  return {{"name", tensor.name},
          {"shape", describeEach(tensor.shape, size)},
          {"dtype", dtypeName(tensor.dtype)},
          {"kind", kindName(tensor.kind)}};
}

static Json describeInput(const TensorT &input) {
  Json entry = describeTensor(input);
  entry["argument"] = input.path.empty() ? input.name : input.path;
  entry["written"] = input.written;
  return entry;
}

static Json keyOf(const NestingT &nesting, size_t item) {
  if (nesting.keys.empty())
    return item;
  const std::string &key = nesting.keys[item];
  return nesting.integer_keys ? Json(std::strtoll(key.c_str(), nullptr, 10)) : Json(key);
}

/// Also adds each leaf to `outputs`, with the keys and indices that lead to it.
static Json describeResult(const MethodT &method, const NestingT &nesting, const Json &place,
                           Json &outputs) {
  Json entry = {{"kind", kindName(nesting.kind)}};
  if (nesting.kind == Kind::None)
    return entry;
  if (nesting.kind < Kind::None) {
    outputs.push_back(describeTensor(*method.outputs[outputs.size()]));
    outputs.back()["place"] = place;
    return entry;
  }
  Json keys = Json::array(), items = Json::array();
  for (size_t i = 0; i < nesting.items.size(); ++i) {
    Json inner = place;
    inner.push_back(keyOf(nesting, i));
    keys.push_back(inner.back());
    items.push_back(describeResult(method, *nesting.items[i], inner, outputs));
  }
  if (nesting.kind == Kind::Dict || !nesting.keys.empty())
    entry["keys"] = keys;
  entry["items"] = items;
  return entry;
}

static Json describeMethod(const MethodT &method) {
  auto bounds = [](const NamedSizeT &size) {
    return Json{{"name", size.name}, {"min", size.min}, {"max", size.max}};
  };
  Json outputs = Json::array();
  Json result = describeResult(method, *method.result, Json::array(), outputs);
  Json entry = {{"name", method.name},
                {"inputs", describeEach(method.inputs, describeInput)},
                {"outputs", outputs},
                {"sizes", describeEach(method.sizes, bounds)},
                {"result", result}};
  if (!method.fixed.empty())
    entry["arguments"] = method.arguments;
  for (const auto &fixed : method.fixed)
    entry["fixed"][fixed->path] = fixed->value;
  return entry;
}

static Json describeParameters(const ManifestT &manifest) {
  Json list = Json::array();
  for (const auto &parameter : manifest.parameters)
    if (const std::vector<std::string> &names = parameter->names; !names.empty())
      list.push_back({{"name", names.front()},
                      {"shape", parameter->shape},
                      {"dtype", dtypeName(parameter->dtype)},
                      {"aliases", std::vector(names.begin() + 1, names.end())}});
  return list;
}

template <typename Code>
static Json describeCpu(const Code &code) {
  return {{"cpu", code.cpu}, {"cpu_features", code.cpu_features}};
}

static Json describeTarget(const ManifestT &manifest) {
  const VariantT *chosen = chooseVariant(manifest);
  Json target = {{"name", manifest.target}, {"architecture", manifest.architecture}};
  target.update(chosen ? describeCpu(*chosen) : describeCpu(manifest));
  if (manifest.gpu)
    target["gpu_arch"] = "sm_" + std::to_string(manifest.gpu->capability);
  if (manifest.variants.empty())
    return target;
  Json &variants = target["variants"];
  for (const auto &variant : manifest.variants) {
    Json &entry = variants.emplace_back(describeCpu(*variant));
    if (!variant->vendor.empty())
      entry["vendor"] = variant->vendor;
    entry["used_here"] = variant.get() == chosen;
  }
  variants.emplace_back(describeCpu(manifest))["used_here"] = !chosen && canRunCode(manifest);
  return target;
}

std::string describe(const Artifact &artifact, size_t method) {
  const ManifestT &manifest = *artifact.manifest;
  Json methods = describeEach(manifest.methods, describeMethod);
  Json states = Json::array();
  for (const auto &state : manifest.states)
    if (const WeightT &initial = *manifest.weights[state->initial]; !isRandomKey(*state))
      states.push_back(
          {{"name", state->name}, {"shape", initial.shape}, {"dtype", dtypeName(initial.dtype)}});
  Json description = {{"inputs", methods[method]["inputs"]},
                      {"outputs", methods[method]["outputs"]},
                      {"parameters", describeParameters(manifest)},
                      {"methods", methods},
                      {"state", states},
                      {"external_kernels", externalSymbols(manifest)},
                      {"random", drawsRandomNumbers(manifest)},
                      {"target", describeTarget(manifest)},
                      {"precision", manifest.precision},
                      {"calibrated", manifest.calibrated},
                      {"has_weights", artifact.hasWeights()},
                      {"compiler_version", manifest.compiler_version}};
  return description.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

} // namespace kiln::runtime
