// The most that an exported file may ask for. docs/export.md states these.
#pragma once

#include <cstddef>

namespace kiln::pt2 {

inline constexpr size_t kMostJsonBytes = size_t{1} << 28;
/// LLVM takes about 2 KB for each, on average.
inline constexpr size_t kMostJsonContainers = size_t{1} << 22;
inline constexpr size_t kDeepestJson = 200;

/// Of a size or a guard.
inline constexpr size_t kLongestExpression = size_t{1} << 16;
inline constexpr size_t kDeepestExpression = 100;

/// Counting the condition of a `while_loop` twice, as it is translated twice.
inline constexpr size_t kMostNodes = size_t{1} << 20;

/// Copying a weight that is not contiguous may take this much more than its storage has.
inline constexpr size_t kMostRepeatedBytes = size_t{1} << 30;

} // namespace kiln::pt2
