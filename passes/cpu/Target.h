#pragma once

#include "dialects/kiln/DType.h"
#include "dialects/kiln/Size.h"

#include "llvm/Support/Error.h"

namespace kiln::cpu {

/// What schedules need to know of a CPU. Code uses the instructions of one x86-64 level, so an
/// artifact runs on every CPU of that level or above.
struct Target {
  /// `native`, a level such as `x86-64-v3`, or one of LLVM's CPU names.
  static llvm::Expected<Target> named(llvm::StringRef name);
  static Target baseline();

  /// Such as `x86-64-v3`.
  std::string level;
  /// The CPU whose instruction timings LLVM schedules for.
  std::string tuning;
  std::vector<std::string> features;
  int64_t vectorBytes = 0;
  int64_t vectorRegisters = 0;
  /// The second-level cache that one core can count on.
  int64_t cacheBytes = 0;

  bool has(llvm::StringRef feature) const;

  /// How many elements a kernel that computes in `dtype` handles at a time.
  int64_t lanes(DType dtype) const;
  /// The most rows for which sums of `vectors` vectors stay in registers.
  int64_t tileRows(int64_t vectors) const;
  /// The width of the panels that cover `columns` in the least time.
  int64_t panelWidth(const Size &columns, DType dtype) const;
};

inline constexpr int64_t kCacheLineBytes = 64;

} // namespace kiln::cpu
