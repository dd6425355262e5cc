// The CPU back end.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#include "passes/cpu/Passes.h.inc"

/// The passes, and the `--kiln-to-cpu` pipeline.
void registerCpuPasses();

/// From a graph of core ops to the LLVM dialect.
void buildCpuPipeline(mlir::OpPassManager &passes, llvm::StringRef cpu);

/// What `--kiln-cpu-codegen` leaves in the module.
namespace program {
/// On a nested module: `kCode` or `kPrepareCode`.
inline constexpr llvm::StringLiteral kRole = "kiln.role";
inline constexpr llvm::StringLiteral kCode = "code";
inline constexpr llvm::StringLiteral kPrepareCode = "prepare";
/// The name of the CPU.
inline constexpr llvm::StringLiteral kCpu = "kiln.cpu";
/// The parameters and weights that the methods read, in the order in which they are passed.
inline constexpr llvm::StringLiteral kWeights = "kiln.read";
/// The states, in the order of their numbers.
inline constexpr llvm::StringLiteral kStates = "kiln.states";
/// A dictionary per launch: `kernel`, `module`, `flops`, `bytes` and `faults`.
inline constexpr llvm::StringLiteral kSites = "kiln.sites";
/// On a declaration: the symbol of its entry point.
inline constexpr llvm::StringLiteral kEntry = "kiln.entry";
} // namespace program

} // namespace kiln
