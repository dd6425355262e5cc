// Joined kernels on a CPU. A task carries a *band* of rows through them all, so that what one hands
// to the next stays in its core's cache.
#pragma once

#include "dialects/exec/Kernel.h"
#include "passes/targets/cpu/Dialect.h"

namespace kiln::cpu {

/// Whether the link's kernels can run in bands, and gain by it.
bool runsInBands(const exec::Link &link, TargetAttr target);

/// Whether weights of that size stay in the cache from band to band.
inline bool fitsBesideBands(int64_t bytes, TargetAttr target) {
  return bytes <= target.getCacheBytes() * 5 / 8;
}

struct Banding {
  Banding(llvm::ArrayRef<exec::Link> links, TargetAttr target);

  Size rows;
  /// The rows of each band but the last.
  Size height;
  /// For each link, the bytes that it hands on for one row.
  llvm::SmallVector<int64_t> pitches;
};

} // namespace kiln::cpu
