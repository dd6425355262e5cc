// The keys from which a model's code computes its random numbers.
#pragma once

#include <cstdint>
#include <string_view>

namespace kiln::runtime {

/// The `i32[2]` state that holds a call's key. Code only reads it, and each call finds a new one.
inline constexpr std::string_view kRandomKeyState = "#random";

/// The SplitMix64 sequence.
class RandomKeys {
public:
  explicit RandomKeys(uint64_t seed) : position(seed) {}

  /// The seed whose keys are those of `seed`, without the first `count`.
  static uint64_t seedAfter(uint64_t seed, uint64_t count) { return seed + count * kStride; }

  uint64_t next() {
    uint64_t key = position += kStride;
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9;
    key = (key ^ key >> 27) * 0x94D049BB133111EB;
    return key ^ key >> 31;
  }

private:
  static constexpr uint64_t kStride = 0x9E3779B97F4A7C15;
  uint64_t position;
};

} // namespace kiln::runtime
