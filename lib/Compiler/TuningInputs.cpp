#include "lib/Compiler/TuningInputs.h"

#include "lib/Runtime/Artifact/SizeExpression.h"
#include "lib/Runtime/TensorFiles/TensorFile.h"

#include <random>

namespace kiln {
namespace {

/// A name that only ever comes first, and before another size, is taken for a batch.
int64_t usualValue(const manifest::MethodT &method, const manifest::NamedSizeT &size) {
  constexpr int64_t kUsualLength = 128;
  bool isBatch = true;
  for (const auto &input : method.inputs)
    for (auto [dim, each] : llvm::enumerate(input->shape))
      isBatch &= each->expression != size.name || (dim == 0 && input->shape.size() > 1);
  return std::clamp(isBatch ? 1 : kUsualLength, size.min, size.max);
}

/// Integers and booleans are 1, which suits masks and most indices.
HostTensor madeUp(const manifest::TensorT &input, const manifest::MethodT &method) {
  auto sizes =
      llvm::map_to_vector(method.sizes, [&](auto &size) { return usualValue(method, *size); });
  HostTensor tensor{input.dtype};
  size_t width = runtime::dtypeSize(input.dtype), bytes = width;
  for (const auto &dim : input.shape)
    bytes *= tensor.shape.emplace_back(
        dim->expression.empty() ? dim->size
                                : runtime::evaluateSize(*dim, method, sizes).value_or(0));
  tensor.bytes.resize(bytes);
  std::minstd_rand random(bytes);
  for (size_t i : llvm::seq(tensor.size()))
    if (tensor.isFloat())
      tensor.set(i, std::uniform_real_distribution<>()(random));
    else
      tensor.bytes[i * width] = std::byte{1};
  return tensor;
}

} // namespace

std::vector<Sample> callsToTime(const manifest::ManifestT &manifest, const std::string &path) {
  std::optional<runtime::TensorFile> file;
  if (!path.empty())
    file.emplace(path);
  std::vector<Sample> calls;
  for (auto [number, method] : llvm::enumerate(manifest.methods)) {
    Sample &call = calls.emplace_back(Sample{path, number});
    for (auto [i, input] : llvm::enumerate(method->inputs))
      if (const auto *given =
              file ? file->findInput(input->name, i, method->inputs.size()) : nullptr)
        call.inputs.push_back(HostTensor::copyOf(*given));
    if (call.inputs.size() == method->inputs.size())
      continue;
    call = {"", number};
    for (const auto &input : method->inputs)
      call.inputs.push_back(madeUp(*input, *method));
  }
  return calls;
}

} // namespace kiln
