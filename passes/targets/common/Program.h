// What code generation leaves in the module, for the compiler to package.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace kiln::program {

/// On a nested module: `kCode` or `kPrepareCode`.
inline constexpr llvm::StringLiteral kRole = "kiln.role";
inline constexpr llvm::StringLiteral kCode = "code";
inline constexpr llvm::StringLiteral kPrepareCode = "prepare";
/// The parameters and weights that the methods read, in the order in which they are passed.
inline constexpr llvm::StringLiteral kWeights = "kiln.read";
/// The states, in the order of their numbers.
inline constexpr llvm::StringLiteral kStates = "kiln.states";
/// A dictionary per dispatch: `kernel`, `module`, `flops`, `bytes` and `faults`.
inline constexpr llvm::StringLiteral kSites = "kiln.sites";
/// Present where the manifest's `edits_in_place` holds.
inline constexpr llvm::StringLiteral kEditsInPlace = "kiln.edits_in_place";
/// On an `scf.for` whose count is not constant: a bound on it, where one is known.
inline constexpr llvm::StringLiteral kMostIterations = "kiln.most_iterations";
/// On a declaration: the symbol of its entry point.
inline constexpr llvm::StringLiteral kEntry = "kiln.entry";
/// The name of the `gpu.module`.
inline constexpr llvm::StringLiteral kGpuModule = "kiln.kernels";
/// A dictionary per function in it: `name`, `parameters`, `threads`, `shared_bytes` and maybe
/// `counts`.
inline constexpr llvm::StringLiteral kGpuKernels = "kiln.gpu_kernels";

} // namespace kiln::program
