#include "lib/Runtime/Artifact/Validation.h"

#include "lib/Runtime/Abi.h"
#include "lib/Runtime/Artifact/SizeExpression.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/TensorView.h"
#include "lib/Runtime/Base/Text.h"

#include <set>

namespace kiln::runtime {

using namespace manifest;

namespace {

template <typename... Parts>
void require(bool condition, const Parts &...problem) {
  if (!condition)
    throw Error(Cause::BadFile, "the manifest is invalid: ", problem...);
}

using Names = std::set<std::string_view>;

void requireUnique(Names &seen, const std::string &name, const char *what) {
  require(seen.insert(name).second, "two ", what, " are named ", quote(name));
}

bool isValidType(DType dtype, std::span<const int64_t> shape) {
  return isValid(dtype) && shape.size() <= kMaxRank && byteSize(dtype, shape);
}

bool isLeaf(Kind kind) { return kind >= Kind::Tensor && kind <= Kind::Bool; }

void validateTensor(const TensorT &tensor) {
  std::vector<int64_t> fixedSizes;
  for (const auto &dim : tensor.shape)
    fixedSizes.push_back(dim->expression.empty() ? dim->size : 1);
  require(isValidType(tensor.dtype, fixedSizes) && isLeaf(tensor.kind) &&
              (tensor.kind == Kind::Tensor || tensor.shape.empty()),
          quote(tensor.name), " has an impossible type");
}

/// FlatBuffers' verifier has bounded the depth.
size_t countOutputs(const NestingT &nesting) {
  require(nesting.kind >= Kind::MIN && nesting.kind <= Kind::MAX, "a result has an unknown kind");
  if (isLeaf(nesting.kind) || nesting.kind == Kind::None) {
    require(nesting.items.empty(), "a result that is no container has items");
    return isLeaf(nesting.kind);
  }
  require(nesting.keys.size() == nesting.items.size() ||
              (nesting.keys.empty() && nesting.kind != Kind::Dict),
          "a result's keys do not match its items");
  auto isTensor = [](const auto &item) { return item->kind == Kind::Tensor; };
  require(nesting.kind != Kind::PaddedList ||
              (!nesting.items.empty() && nesting.items.size() <= 2 &&
               std::ranges::all_of(nesting.items, isTensor)),
          "a padded list is not one or two tensors");
  size_t count = 0;
  for (const auto &item : nesting.items)
    count += countOutputs(*item);
  return count;
}

void validateMethod(const MethodT &method) {
  Names sizes, inputs, outputs, usedSizes;
  for (const auto &size : method.sizes) {
    requireUnique(sizes, size->name, "sizes");
    require(0 <= size->min && size->min <= size->max, "size ", quote(size->name),
            " has the bounds ", size->min, "..", size->max);
  }
  std::vector<int64_t> zeros(method.sizes.size());
  for (const auto &input : method.inputs) {
    requireUnique(inputs, input->name, "inputs");
    validateTensor(*input);
    for (const auto &dim : input->shape)
      if (isComputed(*dim))
        require(evaluateSize(*dim, method, zeros).has_value(), quote(input->name),
                " has the unknown size ", quote(dim->expression));
      else if (!dim->expression.empty())
        usedSizes.insert(dim->expression);
  }
  require(usedSizes == sizes, "the sizes of ", quote(method.name), " are not those of its inputs");
  for (const auto &output : method.outputs) {
    requireUnique(outputs, output->name, "outputs");
    validateTensor(*output);
  }
  require(method.result && countOutputs(*method.result) == method.outputs.size(), "the result of ",
          quote(method.name), " does not match its outputs");
}

void validateWeight(const ManifestT &manifest, size_t index) {
  const WeightT &weight = *manifest.weights[index];
  require(isValidType(weight.dtype, weight.shape), "weight ", index, " has an impossible type");
  for (uint32_t source : weight.sources)
    require(source < manifest.parameters.size(), "weight ", index, " has an unknown source");
  if (!weight.prepare.empty())
    return;
  require(weight.sources.size() == 1, "weight ", index, " needs a program or a single source");
  const ParameterT &source = *manifest.parameters[weight.sources[0]];
  require(byteSize(weight.dtype, weight.shape) == byteSize(source.dtype, source.shape), "weight ",
          index, " differs in size from its source");
}

} // namespace

void validateManifest(const ManifestT &manifest) {
  require(!manifest.methods.empty(), "it has no method");
  if (manifest.gpu)
    for (const auto &kernel : manifest.gpu->kernels)
      require(kernel->parameters >= abi::kAddedGpuParameters && !manifest.gpu->binary.empty(),
              "kernel ", quote(kernel->name), " lacks its parameters or its code");
  Names methods, parameters;
  for (const auto &method : manifest.methods) {
    requireUnique(methods, method->name, "methods");
    validateMethod(*method);
  }
  for (const auto &parameter : manifest.parameters) {
    require(isValidType(parameter->dtype, parameter->shape), "a parameter has an impossible type");
    for (const std::string &name : parameter->names)
      requireUnique(parameters, name, "parameters");
  }
  for (size_t i = 0; i < manifest.weights.size(); ++i)
    validateWeight(manifest, i);
  for (const auto &state : manifest.states)
    require(state->initial < manifest.weights.size(), "state ", quote(state->name),
            " has no first value");
}

} // namespace kiln::runtime
