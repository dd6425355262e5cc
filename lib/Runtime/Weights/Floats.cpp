#include "lib/Runtime/Weights/Floats.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"

#include <bit>
#include <cmath>

namespace kiln::runtime {
namespace {

using manifest::DType;

struct BFloat16 {
  /// Rounds to the nearest, and a tie to even.
  explicit BFloat16(float value) {
    uint32_t wide = std::bit_cast<uint32_t>(value);
    bits = std::isnan(value) ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

/// PyTorch computes with a half as a `float`, and so rounds a `double` twice on the way to one.
template <typename Element>
using Widened = std::conditional_t<std::is_same_v<Element, double>, double, float>;

template <typename Element>
Widened<Element> widen(Element value) {
  return Widened<Element>(value);
}

/// Baseline x86-64 has no instruction for this, and a table is much faster than libgcc.
float widen(_Float16 value) {
  static const std::vector<float> kValues = [] {
    std::vector<float> values(1 << 16);
    for (size_t bits = 0; bits < values.size(); ++bits)
      values[bits] = std::bit_cast<_Float16>(uint16_t(bits));
    return values;
  }();
  return kValues[std::bit_cast<uint16_t>(value)];
}

template <typename Visitor>
void withElementType(DType dtype, Visitor visit) {
  if (dtype == DType::F16)
    visit.template operator()<_Float16>();
  else if (dtype == DType::BF16)
    visit.template operator()<BFloat16>();
  else if (dtype == DType::F32)
    visit.template operator()<float>();
  else
    visit.template operator()<double>();
}

/// Stops at the first element that overflows, and returns how many came before it.
template <typename From, typename To>
size_t convert(const From *from, To *to, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    auto value = widen(from[i]);
    to[i] = To(Widened<To>(value));
    if (sizeof(To) <= sizeof(From) && std::isinf(widen(to[i])) && !std::isinf(value))
      return i;
  }
  return count;
}

} // namespace

bool isFloat(DType dtype) {
  return dtype == DType::F16 || dtype == DType::BF16 || dtype == DType::F32 || dtype == DType::F64;
}

Mapping convertFloats(const NamedTensor &source, DType dtype) {
  const TensorView &tensor = source.tensor;
  size_t count = tensor.bytes().size() / dtypeSize(tensor.dtype), done = 0;
  Mapping result = Mapping::allocate(count * dtypeSize(dtype));
  withElementType(tensor.dtype, [&]<typename From>() {
    withElementType(dtype, [&]<typename To>() {
      done = convert(static_cast<const From *>(tensor.data), reinterpret_cast<To *>(result.data()),
                     count);
    });
  });
  if (done < count)
    throw Error(Cause::InvalidArgument, quote(source.name), ": element ", done, " overflows ",
                dtypeName(dtype));
  return result;
}

} // namespace kiln::runtime
