#pragma once

#include "dialects/kiln/Types.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/ts/Dialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/ts/Types.h.inc"
#define GET_OP_CLASSES
#include "dialects/ts/Ops.h.inc"

namespace kiln::ts {

/// On the module: PyTorch's default dtype, a string such as `f32`, which it is when absent.
inline constexpr llvm::StringLiteral kDefaultDType = "ts.default_dtype";

/// On a `kiln.param`: PyTorch does not hold it contiguously, so `reshape` may copy it.
inline constexpr llvm::StringLiteral kStrided = "ts.strided";

/// On a `kiln.param`: the name of another whose elements are partly the same memory in PyTorch.
inline constexpr llvm::StringLiteral kOverlaps = "ts.overlaps";

/// The default dtype of the module that holds `op`, or is `op`.
DType defaultDTypeOf(mlir::Operation *op);

/// The core type that stands for a `ts` tensor or run-time float. A core type stands for itself.
mlir::RankedTensorType coreTypeOf(mlir::Type type);

} // namespace kiln::ts
