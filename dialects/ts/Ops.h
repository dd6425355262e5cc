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

/// The default dtype of the module that holds `op`, or is `op`.
DType defaultDTypeOf(mlir::Operation *op);

} // namespace kiln::ts
