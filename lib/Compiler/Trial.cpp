#include "lib/Compiler/Trial.h"

#include "lib/Runtime/Base/Error.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace kiln {
namespace {

template <typename Element>
Element load(const HostTensor &tensor, size_t index) {
  Element element;
  std::memcpy(&element, tensor.bytes.data() + index * sizeof(Element), sizeof(Element));
  return element;
}

} // namespace

HostTensor HostTensor::copyOf(const runtime::TensorView &view) {
  runtime::Bytes bytes = view.bytes();
  return {view.dtype, view.shape, {bytes.begin(), bytes.end()}};
}

double HostTensor::operator[](size_t index) const {
  switch (dtype) {
  case manifest::DType::Bool:
  case manifest::DType::U8:
    return load<uint8_t>(*this, index);
  case manifest::DType::I8:
    return load<int8_t>(*this, index);
  case manifest::DType::I16:
    return load<int16_t>(*this, index);
  case manifest::DType::I32:
    return load<int32_t>(*this, index);
  case manifest::DType::I64:
    return static_cast<double>(load<int64_t>(*this, index));
  case manifest::DType::F16:
    return llvm::APFloat(llvm::APFloat::IEEEhalf(), llvm::APInt(16, load<uint16_t>(*this, index)))
        .convertToDouble();
  case manifest::DType::BF16:
    return std::bit_cast<float>(uint32_t{load<uint16_t>(*this, index)} << 16);
  case manifest::DType::F32:
    return load<float>(*this, index);
  case manifest::DType::F64:
    return load<double>(*this, index);
  }
  llvm_unreachable("unknown dtype");
}

double scaledError(const HostTensor &actual, const HostTensor &expected) {
  if (actual.shape != expected.shape)
    return INFINITY;
  double difference = 0;
  double scale = 0;
  for (size_t i = 0, count = expected.size(); i < count; ++i) {
    double got = actual[i];
    double wanted = expected[i];
    if (std::isfinite(got) && std::isfinite(wanted)) {
      difference = std::max(difference, std::abs(got - wanted));
      scale = std::max(scale, std::abs(wanted));
    } else if (got != wanted && !(std::isnan(got) && std::isnan(wanted))) {
      return INFINITY;
    }
  }
  return difference == 0 ? 0 : difference / scale;
}

std::string formatError(double error) { return llvm::formatv("{0}", llvm::format("%.2g", error)); }

std::unique_ptr<Trial> Trial::of(llvm::function_ref<bool(llvm::StringRef)> write) {
  llvm::SmallString<128> path;
  if (std::error_code error = llvm::sys::fs::createTemporaryFile("trial", "kiln", path))
    throw runtime::Error(runtime::Cause::Io, "cannot make a temporary file: ", error.message());
  llvm::FileRemover remover(path);
  return write(path) ? std::make_unique<Trial>(path.str().str()) : nullptr;
}

Trial::Trial(const std::string &path)
    : artifact(runtime::Artifact::load(path, /*threads=*/0)),
      context(runtime::Model(artifact), /*threads=*/0) {}

std::vector<HostTensor> Trial::run(size_t method, std::vector<HostTensor> inputs) {
  std::vector<kiln_tensor> tensors;
  tensors.reserve(inputs.size());
  for (HostTensor &input : inputs)
    tensors.push_back({input.bytes.data(), input.shape.data(),
                       static_cast<int32_t>(input.shape.size()), kiln_dtype(input.dtype)});
  std::vector<HostTensor> results;
  for (const kiln_tensor &output : context.run(method, tensors))
    results.push_back(HostTensor::copyOf({static_cast<manifest::DType>(output.dtype),
                                          {output.shape, output.shape + output.rank},
                                          output.data}));
  for (size_t i = 0; i < inputs.size(); ++i)
    if (manifest().methods[method]->inputs[i]->written)
      results.push_back(std::move(inputs[i]));
  return results;
}

} // namespace kiln
