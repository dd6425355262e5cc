// The `kiln` dialect's attributes, and its reading of builtin tensor types.
#pragma once

#include "dialects/kiln/DType.h"
#include "dialects/kiln/Size.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/Value.h"

#include "dialects/kiln/Dialect.h.inc"
#include "dialects/kiln/Enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/kiln/Attributes.h.inc"

namespace kiln {

mlir::RankedTensorType tensorType(llvm::ArrayRef<Size> shape, DType dtype,
                                  mlir::MLIRContext *context);
/// Whether `type` is one that `tensorType` makes. The functions below take no other.
bool isCoreTensor(mlir::Type type);

Shape shapeOf(mlir::Type type);
DType dtypeOf(mlir::Type type);
inline Shape shapeOf(mlir::Value value) { return shapeOf(value.getType()); }
inline DType dtypeOf(mlir::Value value) { return dtypeOf(value.getType()); }
inline int64_t rankOf(mlir::Value value) {
  return mlir::cast<mlir::RankedTensorType>(value.getType()).getRank();
}
inline Size bytesOf(mlir::Type type) { return product(shapeOf(type)) * byteWidth(dtypeOf(type)); }

} // namespace kiln
