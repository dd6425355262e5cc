#pragma once

#include "mlir/IR/Types.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <optional>

namespace kiln {

/// The element types, in the order of the artifact manifest's `DType`.
enum class DType : uint8_t { Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64 };

inline bool isFloat(DType dtype) { return dtype >= DType::F16; }
inline bool isHalf(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }
inline bool isInteger(DType dtype) { return dtype != DType::Bool && !isFloat(dtype); }
inline bool isByte(DType dtype) { return dtype == DType::U8 || dtype == DType::I8; }
inline bool isUnsigned(DType dtype) { return dtype <= DType::U8; }
/// The type that arithmetic on `dtype` is done in.
inline DType widened(DType dtype) { return isHalf(dtype) ? DType::F32 : dtype; }

int64_t byteWidth(DType dtype);
/// `bool`, `u8`, ... `f64`.
llvm::StringRef nameOf(DType dtype);
/// Also takes the names that people type: `float32`, `torch.long`, `fp16`, `HALF`.
std::optional<DType> parseDType(llvm::StringRef name);

/// `bool` is `i1`, `u8` is `ui8`, and the other integers are signless and read as signed.
mlir::Type toType(DType dtype, mlir::MLIRContext *context);
std::optional<DType> toDType(mlir::Type elementType);

} // namespace kiln
