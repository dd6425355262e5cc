#pragma once

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace kiln::cuda {

/// What schedules need to know of a GPU. Code runs on this architecture and on every later one.
struct Target {
  /// Such as `sm_80`.
  static llvm::Expected<Target> named(llvm::StringRef name);

  std::string name() const { return "sm_" + std::to_string(capability); }

  int capability = 0;
  /// The version of PTX to write, times ten.
  int ptxVersion = 0;
  /// Of a large GPU of the architecture: the blocks that it takes to occupy it.
  int64_t multiprocessors = 0;
  /// Whether `f32` matmuls and convolutions may round their operands for the tensor cores.
  bool allowsTF32 = false;
};

inline constexpr int64_t kWarpSize = 32;
/// The widest access to memory, and the alignment that every tensor has at least.
inline constexpr int64_t kVectorBytes = 16;
/// The least that any of the architectures lets a block have.
inline constexpr int64_t kMostSharedBytes = int64_t{99} * 1024;
/// A block of more threads would leave each too few registers.
inline constexpr int64_t kMostThreads = 512;
/// A kernel's parameters take at most 32764 bytes.
inline constexpr int64_t kMostParameters = 4095;

} // namespace kiln::cuda
