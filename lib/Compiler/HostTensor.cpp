#include "lib/Compiler/HostTensor.h"

#include "llvm/ADT/APFloat.h"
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

void HostTensor::set(size_t index, double value) {
  auto store = [&](auto element) {
    std::memcpy(bytes.data() + index * sizeof(element), &element, sizeof(element));
  };
  if (dtype == manifest::DType::F64)
    return store(value);
  if (dtype == manifest::DType::F32)
    return store(static_cast<float>(value));
  llvm::APFloat half(value);
  bool isInexact = false;
  half.convert(dtype == manifest::DType::F16 ? llvm::APFloat::IEEEhalf() : llvm::APFloat::BFloat(),
               llvm::RoundingMode::NearestTiesToEven, &isInexact);
  store(static_cast<uint16_t>(half.bitcastToAPInt().getZExtValue()));
}

double HostTensor::magnitude() const {
  double largest = 0;
  for (size_t i = 0, count = size(); i < count; ++i)
    if (double element = (*this)[i]; std::isfinite(element))
      largest = std::max(largest, std::abs(element));
  return largest;
}

double scaledError(const HostTensor &actual, const HostTensor &expected, double leastScale) {
  if (actual.shape != expected.shape)
    return INFINITY;
  double difference = 0;
  double scale = leastScale;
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

double rmsError(const HostTensor &actual, const HostTensor &expected, double leastScale) {
  double difference = 0, norm = 0;
  for (size_t i = 0, count = expected.size(); i < count; ++i)
    if (double wanted = expected[i]; std::isfinite(wanted)) {
      difference = std::hypot(difference, actual[i] - wanted);
      norm = std::hypot(norm, wanted);
    }
  return difference == 0 ? 0 : difference / std::max(norm, leastScale * std::sqrt(expected.size()));
}

std::string formatError(double error) { return llvm::formatv("{0}", llvm::format("%.2g", error)); }

} // namespace kiln
