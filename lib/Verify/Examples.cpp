#include "lib/Verify/Examples.h"

#include "lib/Runtime/Artifact/SizeExpression.h"
#include "lib/Runtime/TensorFiles/TensorFile.h"

#include "llvm/ADT/APFloat.h"

#include <random>

namespace kiln {
namespace {

using manifest::DType;

constexpr int64_t kBatch = 2;
constexpr int64_t kExtents[kSeededExamples] = {7, 32, 224};

/// A size that leads some input's shape is taken for a batch.
int64_t chooseSize(const manifest::MethodT &method, const std::string &name, int attempt) {
  bool isBatch = llvm::any_of(method.inputs, [&](const auto &input) {
    return input->shape.size() > 1 && input->shape.front()->expression == name;
  });
  const auto &size = *llvm::find_if(method.sizes, [&](const auto &x) { return x->name == name; });
  return std::clamp(isBatch ? kBatch : kExtents[attempt], size->min, size->max);
}

/// Zeros and ones are valid as indices, as token ids and as masks.
uint64_t drawBits(DType dtype, int attempt, std::mt19937_64 &random) {
  if (dtype < DType::F16)
    return attempt > 0 ? 1 : random() % 2;
  llvm::APFloat value(std::normal_distribution<double>()(random));
  bool isInexact = false;
  value.convert(dtype == DType::F16    ? llvm::APFloat::IEEEhalf()
                : dtype == DType::BF16 ? llvm::APFloat::BFloat()
                : dtype == DType::F32  ? llvm::APFloat::IEEEsingle()
                                       : llvm::APFloat::IEEEdouble(),
                llvm::RoundingMode::NearestTiesToEven, &isInexact);
  return value.bitcastToAPInt().getZExtValue();
}

} // namespace

std::optional<std::vector<HostTensor>> readExample(const manifest::MethodT &method,
                                                   const std::string &path) {
  runtime::TensorFile file(path);
  std::vector<HostTensor> inputs;
  for (const auto &input : method.inputs) {
    const runtime::TensorView *tensor =
        file.findInput(input->name, inputs.size(), method.inputs.size());
    if (!tensor)
      return std::nullopt;
    inputs.push_back(HostTensor::copyOf(*tensor));
  }
  return inputs;
}

std::vector<HostTensor> seededExample(const manifest::MethodT &method, int attempt) {
  std::mt19937_64 random(attempt);
  std::vector<int64_t> sizes;
  for (const auto &size : method.sizes)
    sizes.push_back(chooseSize(method, size->name, attempt));
  std::vector<HostTensor> inputs;
  for (const auto &input : method.inputs) {
    HostTensor &tensor = inputs.emplace_back(input->dtype);
    for (const auto &dim : input->shape)
      tensor.shape.push_back(runtime::evaluateSize(*dim, method, sizes).value_or(INT64_MAX));
    tensor.bytes.resize(runtime::byteSize(tensor.dtype, tensor.shape).value_or(SIZE_MAX));
    size_t width = runtime::dtypeSize(tensor.dtype);
    for (size_t offset = 0; offset < tensor.bytes.size(); offset += width) {
      uint64_t bits = drawBits(tensor.dtype, attempt, random);
      std::memcpy(&tensor.bytes[offset], &bits, width);
    }
  }
  return inputs;
}

} // namespace kiln
