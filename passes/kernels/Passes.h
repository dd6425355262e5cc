// Passes that turn a graph into kernels and a host program, for every back end.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#include "passes/kernels/Passes.h.inc"

void registerKernelPasses();

/// The attributes that these passes leave for a back end.
namespace plan {
/// On a function that is a kernel.
inline constexpr llvm::StringLiteral kKernel = "kiln.kernel";
/// On a function that prepares a weight.
inline constexpr llvm::StringLiteral kPrepare = "kiln.prepare";
/// On a matmul or an attention op whose kernel copies the operands of its products from memory,
/// through views and padding.
inline constexpr llvm::StringLiteral kReadsViews = "reads_views";
/// On a launch: the message for each op of its kernel that can fault, in order.
inline constexpr llvm::StringLiteral kFaults = "faults";
/// On a planned function: the bytes in each slot of its arena.
inline constexpr llvm::StringLiteral kArena = "kiln.arena";
/// On a launch, one of: the result that it fills, its slot of the arena, its growing buffer.
inline constexpr llvm::StringLiteral kOutput = "output";
inline constexpr llvm::StringLiteral kSlot = "slot";
inline constexpr llvm::StringLiteral kBuffer = "buffer";
/// Or the operand whose memory it updates. The kernel has the attribute too: it ends in an
/// insertion into that operand, and need only write the inserted part.
inline constexpr llvm::StringLiteral kInPlace = "kiln.in_place";
} // namespace plan

} // namespace kiln
