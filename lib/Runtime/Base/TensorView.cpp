#include "lib/Runtime/Base/TensorView.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"

namespace kiln::runtime {

using manifest::DType;

static constexpr struct {
  const char *name;
  size_t size;
} kDTypes[] = {{"bool", 1}, {"u8", 1},  {"i8", 1},   {"i16", 2}, {"i32", 4},
               {"i64", 8},  {"f16", 2}, {"bf16", 2}, {"f32", 4}, {"f64", 8}};
static_assert(std::size(kDTypes) == size_t(DType::MAX) + 1);

bool isValid(DType dtype) { return dtype >= DType::MIN && dtype <= DType::MAX; }

const char *dtypeName(DType dtype) { return kDTypes[size_t(dtype)].name; }

size_t dtypeSize(DType dtype) { return kDTypes[size_t(dtype)].size; }

std::optional<size_t> byteSize(DType dtype, std::span<const int64_t> shape) {
  // The other sizes of an empty tensor must fit too, since strides are made from them.
  int64_t product = dtypeSize(dtype);
  bool empty = false;
  for (int64_t size : shape) {
    if (size == 0)
      empty = true;
    else if (size < 0 || __builtin_mul_overflow(product, size, &product))
      return std::nullopt;
  }
  return empty ? 0 : product;
}

std::string formatType(DType dtype, std::span<const int64_t> shape) {
  return dtypeName(dtype) + formatShape(shape);
}

Bytes TensorView::bytes() const {
  std::optional<size_t> size = byteSize(dtype, shape);
  if (!size)
    throw Error(Cause::InvalidArgument, "no tensor can have the shape ", formatShape(shape));
  return {static_cast<const std::byte *>(data), *size};
}

} // namespace kiln::runtime
