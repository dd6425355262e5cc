// The runtime's own threads, and how threads wait for each other.
#pragma once

#include "lib/Runtime/Base/Affinity.h"

#include <atomic>
#include <bit>
#include <chrono>
#include <optional>

namespace kiln::runtime {

using Clock = std::chrono::steady_clock;

/// Two cache lines, since CPUs fetch them in pairs.
inline constexpr size_t kIsolated = 128;

/// Sleeps while the 32 bits at `word` are `value`, but may wake for no reason. False after
/// `timeout`. It orders no memory: the caller reads the word again.
bool sleepWhile(const void *word, uint32_t value, std::optional<Clock::duration> timeout);
/// A signal handler may call it.
void wakeAll(const void *word);

// Of a wider word, those two use the low half.
static_assert(std::endian::native == std::endian::little);

/// Unlike `std::thread`, it may be left running as the process ends, or left behind by a `fork`.
class BackgroundThread {
public:
  /// False if the system allows no more threads. The application's signals never come to it.
  bool start(const char *name, const CpuSet &cpus, void *(*body)(void *), void *argument);
  /// Does nothing unless it has been started.
  void join();

private:
  std::optional<pthread_t> handle;
};

} // namespace kiln::runtime
