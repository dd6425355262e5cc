// What the instructions that a whole warp runs together do to its registers.
#pragma once

#include "lib/Runtime/Simulator/Abi.h"

#include <array>
#include <cstddef>
#include <cstring>

namespace kiln::simulator {

inline constexpr int kWarpSize = 32;

/// The `operands` of each lane.
using Warp = std::array<uint32_t *, kWarpSize>;

inline uint64_t wideOperand(const uint32_t *operands) {
  uint64_t value;
  std::memcpy(&value, operands, sizeof value);
  return value;
}

void shuffle(const Warp &warp);

/// `rows` are those of the `number`th 8x8 matrix of an `ldmatrix`.
void distributeMatrix(const Warp &warp, int number, const std::byte *const rows[8],
                      bool transposed);

void multiply(const Warp &warp, Instruction instruction, int32_t variant = 0);

uint32_t roundToTF32(uint32_t bits);

} // namespace kiln::simulator
