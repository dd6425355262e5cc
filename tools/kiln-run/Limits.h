// What this machine can do at best, measured now.
#pragma once

namespace kiln::run {

/// The fp32 GFLOP/s of independent multiply-adds on the widest vectors that the CPU has.
double measureArithmetic(int threads);

/// The GB/s of reading a buffer that is too large for the caches.
double measureBandwidth(int threads);

} // namespace kiln::run
