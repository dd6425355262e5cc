// Element types, and tensors that someone else owns.
#pragma once

#include "lib/Runtime/Base/Bytes.h"
#include "lib/Runtime/Manifest_generated.h"

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::runtime {

/// The largest rank that the runtime accepts.
inline constexpr size_t kMaxRank = 64;

bool isValid(manifest::DType dtype);
/// One of `bool u8 i8 i16 i32 i64 f16 bf16 f32 f64`.
const char *dtypeName(manifest::DType dtype);
size_t dtypeSize(manifest::DType dtype);

/// The bytes in a dense tensor; nothing if a size is negative or the product overflows.
std::optional<size_t> byteSize(manifest::DType dtype, std::span<const int64_t> shape);

/// `f32[1, 128]`.
std::string formatType(manifest::DType dtype, std::span<const int64_t> shape);

/// A dense, row-major tensor.
struct TensorView {
  manifest::DType dtype;
  std::vector<int64_t> shape;
  const void *data;

  /// Throws where `shape` is not that of any tensor.
  Bytes bytes() const;
};

struct NamedTensor {
  std::string name;
  TensorView tensor;
};

} // namespace kiln::runtime
