#include "tools/kiln-run/Limits.h"

#include "lib/Runtime/Base/Mapping.h"
#include "lib/Runtime/Base/ThreadPool.h"

#include <algorithm>
#include <chrono>
#include <cstring>

namespace kiln::run {
namespace {

constexpr int kSteps = 100'000;

/// Gives the operations done. There are enough chains to hide the latency of every FMA unit, and
/// few enough to stay in registers.
template <int Lanes, int Chains>
[[gnu::always_inline]] inline double multiplyAndAdd() {
  typedef float Vector __attribute__((vector_size(Lanes * sizeof(float))));
  // A volatile value keeps the compiler from folding, merging or dropping the chains.
  volatile Vector opaque = {};
  const Vector scale = opaque + 0.5f, offset = opaque + 1.0f;
  Vector chains[Chains];
  for (Vector &chain : chains)
    chain = opaque;
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 24
    for (Vector &chain : chains)
      chain = chain * scale + offset;
  }
  for (const Vector &chain : chains)
    opaque = chain;
  return 2.0 * Lanes * Chains * kSteps;
}

#if defined(__x86_64__)
[[gnu::target("avx512f")]] double multiplyAndAdd512() { return multiplyAndAdd<16, 24>(); }
[[gnu::target("avx2,fma")]] double multiplyAndAdd256() { return multiplyAndAdd<8, 12>(); }
#endif

double multiplyAndAddWidest() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f"))
    return multiplyAndAdd512();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return multiplyAndAdd256();
  return multiplyAndAdd<4, 12>();
#else
  // Up to four units, of four cycles each.
  return multiplyAndAdd<4, 24>();
#endif
}

/// The least nanoseconds that `tasks` calls of `body` take, in a few tries.
template <typename Body>
double bestTime(runtime::ThreadPool &pool, int64_t tasks, const Body &body) {
  auto best = std::chrono::nanoseconds::max();
  for (int attempt = 0; attempt < 3; ++attempt) {
    auto start = std::chrono::steady_clock::now();
    pool.forEach(tasks, [&](int64_t task, int) { body(task); });
    best = std::min<std::chrono::nanoseconds>(best, std::chrono::steady_clock::now() - start);
  }
  return static_cast<double>(best.count());
}

} // namespace

double measureArithmetic(int threads) {
  runtime::ThreadPool pool(threads);
  int tasks = 100 * pool.size();
  return multiplyAndAddWidest() * tasks /
         bestTime(pool, tasks, [](int64_t) { multiplyAndAddWidest(); });
}

double measureBandwidth(int threads) {
  constexpr int64_t kPiece = 1 << 20, kPieces = 256, kCacheLine = 64;
  runtime::ThreadPool pool(threads);
  runtime::Mapping buffer = runtime::Mapping::allocate(kPieces * kPiece);
  // Untouched pages would all be one page of zeros.
  pool.forEach(kPieces,
               [&](int64_t piece, int) { std::memset(buffer.data() + piece * kPiece, 1, kPiece); });
  double time = bestTime(pool, kPieces, [&](int64_t piece) {
    const volatile std::byte *bytes = buffer.data() + piece * kPiece;
    for (int64_t line = 0; line < kPiece; line += kCacheLine)
      (void)bytes[line];
  });
  return static_cast<double>(kPieces * kPiece) / time;
}

} // namespace kiln::run
