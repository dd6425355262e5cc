#include "dialects/kiln/DType.h"

#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/STLExtras.h"

#include <array>

namespace kiln {
namespace {

struct Description {
  int64_t bytes;
  /// Kiln's own name comes first.
  std::array<llvm::StringRef, 4> names;
};

const std::array<Description, 10> kDescriptions = {{
    {1, {"bool", "i1"}},
    {1, {"u8", "uint8", "byte"}},
    {1, {"i8", "int8", "char"}},
    {2, {"i16", "int16", "short"}},
    {4, {"i32", "int32", "int"}},
    {8, {"i64", "int64", "long"}},
    {2, {"f16", "float16", "fp16", "half"}},
    {2, {"bf16", "bfloat16"}},
    {4, {"f32", "float32", "fp32", "float"}},
    {8, {"f64", "float64", "fp64", "double"}},
}};

} // namespace

int64_t byteWidth(DType dtype) { return kDescriptions[static_cast<size_t>(dtype)].bytes; }

llvm::StringRef nameOf(DType dtype) { return kDescriptions[static_cast<size_t>(dtype)].names[0]; }

std::optional<DType> parseDType(llvm::StringRef name) {
  name.consume_front_insensitive("torch.");
  for (auto [index, description] : llvm::enumerate(kDescriptions))
    if (!name.empty() && llvm::is_contained(description.names, name.lower()))
      return static_cast<DType>(index);
  return std::nullopt;
}

mlir::Type toType(DType dtype, mlir::MLIRContext *context) {
  switch (dtype) {
  case DType::Bool:
    return mlir::IntegerType::get(context, 1);
  case DType::U8:
    return mlir::IntegerType::get(context, 8, mlir::IntegerType::Unsigned);
  case DType::F16:
    return mlir::Float16Type::get(context);
  case DType::BF16:
    return mlir::BFloat16Type::get(context);
  case DType::F32:
    return mlir::Float32Type::get(context);
  case DType::F64:
    return mlir::Float64Type::get(context);
  default:
    return mlir::IntegerType::get(context, 8 * byteWidth(dtype));
  }
}

std::optional<DType> toDType(mlir::Type elementType) {
  if (elementType.isF32())
    return DType::F32;
  for (size_t index = 0; index < kDescriptions.size(); ++index)
    if (toType(static_cast<DType>(index), elementType.getContext()) == elementType)
      return static_cast<DType>(index);
  return std::nullopt;
}

} // namespace kiln
