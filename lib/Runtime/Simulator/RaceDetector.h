// Checks that barriers and waits order the accesses to a block's shared memory.
#pragma once

#include <cstdint>
#include <vector>

namespace kiln::simulator {

/// Remembers who last wrote and read each 4-byte word, and between which barriers. A race is thus
/// found whichever thread happens to run first. Two parts of one word count as the same place.
class RaceDetector {
public:
  /// Stands for a reader that is a whole warp, or for several readers.
  static constexpr int kManyThreads = 1024;

  void startBlock(int64_t bytes);
  void passBarrier() { now += kStampsPerPhase; }

  void read(int64_t offset, int64_t bytes, int thread) {
    Stamp stamp = now + thread;
    for (int64_t i = offset / 4, last = (offset + bytes - 1) / 4; i <= last; ++i) {
      Word &word = words[i];
      if ((word.written >= now && word.written != stamp) || word.written == kNever) [[unlikely]]
        refuse(i, "reads");
      word.read = word.read < now || word.read == stamp ? stamp : now + kManyThreads;
    }
  }

  void write(int64_t offset, int64_t bytes, int thread);
  /// Until it lands, nothing may touch the destination of an asynchronous copy.
  void startCopy(int64_t offset, int64_t bytes, int thread);
  void landCopy(int64_t offset, int64_t bytes, int thread);

  /// A write through the cluster, which may come at any time between two of its barriers.
  void receive(int64_t offset, int64_t bytes);
  void passClusterBarrier(bool publishes);
  bool isReceiving() const { return !received.empty(); }

private:
  /// The start of a phase between barriers, plus a thread.
  using Stamp = uint64_t;
  static constexpr Stamp kStampsPerPhase = 2048, kNever = 0, kInFlight = UINT64_MAX,
                         kOnItsWay = kInFlight - 1;

  struct Word {
    Stamp written = kNever, read = kNever;
  };

  void stampWritten(int64_t offset, int64_t bytes, Stamp stamp);
  [[noreturn]] void refuse(int64_t word, const char *verb) const;

  std::vector<Word> words;
  std::vector<int64_t> received;
  Stamp now = 0, lastClusterBarrier = 0;
};

} // namespace kiln::simulator
