// What the architectures' tables of microkernels are made with.
#pragma once

#include "passes/targets/cpu/Microkernel.h"

namespace kiln::cpu {

using Table = std::vector<Microkernel>;

/// `name` is without `llvm.`.
mlir::Value intrinsic(Emitter &emitter, const llvm::Twine &name, mlir::Type result,
                      mlir::ValueRange operands);

/// The step for operands that are as wide as their sums.
mlir::Value multiplyAdd(Emitter &emitter, mlir::Value left, mlir::Value right, mlir::Value sums);

/// Adds vectors of `i32`. With a plain addition, LLVM regroups those of several steps, and runs out
/// of registers.
mlir::Value addInOrder(Emitter &emitter, mlir::Value sums, mlir::Value products);

/// The rarer dtypes borrow the tiles of `f32`, register for register.
Table withOtherDTypes(Table table);

} // namespace kiln::cpu
