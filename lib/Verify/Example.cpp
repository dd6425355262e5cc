#include "lib/Verify/Example.h"

#include "dialects/kiln/Size.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/TensorFiles/TensorFile.h"

#include "llvm/ADT/StringExtras.h"

#include <random>

namespace kiln::verify {
namespace {

constexpr int64_t kBatch = 2;
constexpr int64_t kExtents[Example::kSeeds] = {7, 32, 224};
/// A tone leaves most bands of a spectrum quiet, and its hiss keeps them above fp32's rounding.
constexpr double kRadiansPerElement = 0.2;
constexpr double kHiss = 3e-4;

using Random = std::mt19937_64;

int64_t evaluate(const manifest::DimT &dim, const NamedSizes &sizes) {
  if (dim.expression.empty())
    return dim.size;
  return Size::parse(dim.expression)
      .value()
      .substitute([&](llvm::StringRef name) { return std::optional<Size>(sizes.at(name.str())); })
      .constantTerm();
}

HostTensor zerosFor(const manifest::TensorT &input, const NamedSizes &sizes) {
  HostTensor tensor{input.dtype};
  for (const auto &dim : input.shape)
    tensor.shape.push_back(evaluate(*dim, sizes));
  std::optional<size_t> bytes = runtime::byteSize(tensor.dtype, tensor.shape);
  if (!bytes)
    throw runtime::Error(runtime::Cause::InvalidArgument, "input '", input.name, "' cannot be ",
                         runtime::formatType(tensor.dtype, tensor.shape));
  tensor.bytes.resize(*bytes);
  return tensor;
}

/// Zeros and ones are valid as indices, as token ids and as masks.
void fillAtRandom(HostTensor &tensor, bool mayBeZero, Random &random) {
  size_t width = runtime::dtypeSize(tensor.dtype);
  for (size_t i : llvm::seq(tensor.size()))
    if (tensor.isFloat())
      tensor.set(i, std::normal_distribution<double>()(random));
    else
      tensor.bytes[i * width] = std::byte(mayBeZero ? random() % 2 : 1);
}

void fillFrom(HostTensor &tensor, const HostTensor &source, Random &random) {
  size_t width = runtime::dtypeSize(tensor.dtype);
  for (size_t i : llvm::seq(tensor.size()))
    std::copy_n(&source.bytes[random() % source.size() * width], width, &tensor.bytes[i * width]);
}

/// A Python number is a setting, not data.
bool holdsFloatData(const manifest::TensorT &input) {
  return input.kind == manifest::Kind::Tensor && HostTensor{input.dtype}.isFloat();
}

void vary(HostTensor &tensor, const Variation &variation) {
  if (variation.signal == Signal::AsInExample && variation.scale == 1)
    return;
  double peak = tensor.magnitude();
  for (size_t i : llvm::seq(tensor.size())) {
    double value = tensor[i];
    if (variation.signal == Signal::Positive)
      value = std::abs(value);
    else if (variation.signal == Signal::Tone)
      value = peak * std::sin(kRadiansPerElement * static_cast<double>(i)) + kHiss * value;
    tensor.set(i, value * variation.scale);
  }
}

} // namespace

std::string describe(const NamedSizes &sizes) {
  auto assignment = [](const auto &size) { return runtime::concat(size.first, "=", size.second); };
  return llvm::join(llvm::map_to_vector(sizes, assignment), " ");
}

Example::Example(const manifest::MethodT &method, int seed, const NamedSizes &sizes)
    : method(&method), seed(seed), namedSizes(sizes) {
  for (const auto &size : method.sizes) {
    int64_t chosen = isBatch(size->name) ? kBatch : kExtents[seed];
    int64_t &value = namedSizes.try_emplace(size->name, chosen).first->second;
    value = std::clamp(value, size->min, size->max);
  }
}

std::optional<Example> Example::read(const manifest::MethodT &method, const std::string &path) {
  runtime::TensorFile file(path);
  Example example(method, 0);
  Tensors &given = example.given.emplace();
  for (const auto &input : method.inputs) {
    const runtime::TensorView *tensor =
        file.findInput(input->name, given.size(), method.inputs.size());
    if (!tensor)
      return std::nullopt;
    given.push_back(HostTensor::copyOf(*tensor));
    for (auto [dim, extent] : llvm::zip(input->shape, tensor->shape))
      if (example.namedSizes.contains(dim->expression))
        example.namedSizes[dim->expression] = extent;
  }
  return example;
}

bool Example::isBatch(const std::string &name) const {
  return llvm::any_of(method->inputs, [&](const auto &input) {
    return input->shape.size() > 1 && input->shape.front()->expression == name;
  });
}

bool Example::hasFloats() const {
  return llvm::any_of(method->inputs, [](const auto &input) { return holdsFloatData(*input); });
}

bool Example::isChangedBy(const Variation &variation) const {
  auto isOwn = [&](const auto &size) { return namedSizes.contains(size.first); };
  return variation.sizes.empty() ? hasFloats() : llvm::any_of(variation.sizes, isOwn);
}

std::string Example::describe() const {
  return (method->inputs.empty() ? "no inputs"
          : given                ? "the example inputs"
                                 : "random inputs") +
         (namedSizes.empty() ? "" : " with " + verify::describe(namedSizes));
}

Tensors Example::inputs(const Variation &variation, int call) const {
  NamedSizes sizes = variation.sizes;
  sizes.insert(namedSizes.begin(), namedSizes.end());
  Random random(seed + kSeeds * call);
  Tensors tensors;
  for (auto [index, input] : llvm::enumerate(method->inputs)) {
    HostTensor &tensor = tensors.emplace_back(zerosFor(*input, sizes));
    const HostTensor *source = given ? &(*given)[index] : nullptr;
    if (source && (variation.sizes.empty() || source->shape == tensor.shape))
      tensor = *source;
    else if (source && source->size() > 0)
      fillFrom(tensor, *source, random);
    else
      fillAtRandom(tensor, /*mayBeZero=*/seed == 0, random);
    if (holdsFloatData(*input))
      vary(tensor, variation);
  }
  return tensors;
}

} // namespace kiln::verify
