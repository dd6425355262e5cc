// The fragment layouts are those of the PTX ISA. There, lane `4 * group + member` holds parts of
// rows `group` and `group + 8`.

#include "lib/Runtime/Simulator/WarpInstructions.h"

#include "lib/Runtime/Simulator/Violation.h"

#include <bit>
#include <cstring>

namespace kiln::simulator {
namespace {

constexpr uint32_t kFloatExponent = 0x7f800000;
constexpr uint32_t kDroppedByTF32 = 0x1fff;

/// Each gives element `i` of a register.
struct F16 {
  static constexpr int kPerRegister = 2;
  static float decode(uint32_t bits, int i) {
    uint32_t half = bits >> 16 * i;
    uint32_t shifted = (half & 0x7fff) << 13;
    uint32_t finite = std::bit_cast<uint32_t>(std::bit_cast<float>(shifted) * 0x1p112f);
    uint32_t magnitude = (half & 0x7c00) == 0x7c00 ? shifted | kFloatExponent : finite;
    return std::bit_cast<float>(magnitude | (half & 0x8000) << 16);
  }
};

struct BF16 {
  static constexpr int kPerRegister = 2;
  static float decode(uint32_t bits, int i) { return std::bit_cast<float>(bits >> 16 * i << 16); }
};

struct TF32 {
  static constexpr int kPerRegister = 1;
  static float decode(uint32_t bits, int) { return std::bit_cast<float>(bits & ~kDroppedByTF32); }
};

/// Widened to `uint32_t`, whose arithmetic wraps.
template <typename Byte>
struct Bytes {
  static constexpr int kPerRegister = 4;
  static uint32_t decode(uint32_t bits, int i) { return int32_t{Byte(bits >> 8 * i)}; }
};

template <typename Format, typename RightFormat = Format>
void multiplyAs(const Warp &warp) {
  using Sum = decltype(Format::decode(0, 0));
  constexpr int kPer = Format::kPerRegister, kDepth = 8 * kPer;
  // Each row of `a`, and each column of `b`, is eight registers deep.
  uint32_t aBits[16][8], bBits[8][8];
  Sum sums[16][8];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    int group = lane / 4, member = lane % 4;
    const uint32_t *operands = warp[lane];
    for (int i = 0; i < 4; ++i)
      aBits[group + i % 2 * 8][member + i / 2 * 4] = operands[i];
    for (int i = 0; i < 2; ++i) {
      bBits[member + i * 4][group] = operands[4 + i];
      std::memcpy(&sums[group + i * 8][2 * member], operands + 6 + 2 * i, 2 * sizeof(Sum));
    }
  }
  Sum a[kPer][16][8], b[kPer][8][8];
  for (int part = 0; part < kPer; ++part)
    for (int row = 0; row < 16; ++row)
      for (int i = 0; i < 8; ++i)
        a[part][row][i] = Format::decode(aBits[row][i], part);
  for (int part = 0; part < kPer; ++part)
    for (int i = 0; i < 8; ++i)
      for (int column = 0; column < 8; ++column)
        b[part][i][column] = RightFormat::decode(bBits[i][column], part);
  for (int k = 0; k < kDepth; ++k)
    for (int row = 0; row < 16; ++row)
      for (int column = 0; column < 8; ++column)
        sums[row][column] += a[k % kPer][row][k / kPer] * b[k % kPer][k / kPer][column];
  for (int lane = 0; lane < kWarpSize; ++lane)
    for (int i = 0; i < 2; ++i)
      std::memcpy(warp[lane] + 2 * i, &sums[lane / 4 + i * 8][lane % 4 * 2], 2 * sizeof(Sum));
}

} // namespace

void shuffle(const Warp &warp) {
  enum { kMembers, kValue, kDistance, kClamp };
  for (int lane = 0; lane < kWarpSize; ++lane) {
    uint32_t *operands = warp[lane];
    if (operands[kMembers] != UINT32_MAX || operands[kClamp] != kWarpSize - 1)
      violation("a shuffle is not over the whole warp");
    operands[0] = warp[(lane ^ operands[kDistance]) % kWarpSize][kValue];
  }
}

void distributeMatrix(const Warp &warp, int number, const std::byte *const rows[8],
                      bool transposed) {
  uint16_t matrix[8][8];
  for (int row = 0; row < 8; ++row)
    std::memcpy(matrix[row], rows[row], sizeof matrix[row]);
  for (int lane = 0; lane < kWarpSize; ++lane) {
    int group = lane / 4, first = lane % 4 * 2;
    auto element = [&](int i) -> uint32_t {
      return transposed ? matrix[i][group] : matrix[group][i];
    };
    warp[lane][number] = element(first) | element(first + 1) << 16;
  }
}

void multiply(const Warp &warp, Instruction instruction, int32_t variant) {
  using U8 = Bytes<uint8_t>;
  using I8 = Bytes<int8_t>;
  constexpr std::array kOfBytes{multiplyAs<U8, U8>, multiplyAs<I8, U8>, multiplyAs<U8, I8>,
                                multiplyAs<I8, I8>};
  if (instruction == Instruction::MultiplyBytes)
    kOfBytes.at(variant)(warp);
  else if (instruction == Instruction::MultiplyF16)
    multiplyAs<F16>(warp);
  else if (instruction == Instruction::MultiplyBF16)
    multiplyAs<BF16>(warp);
  else
    multiplyAs<TF32>(warp);
}

uint32_t roundToTF32(uint32_t bits) {
  bool isFinite = (bits & kFloatExponent) != kFloatExponent;
  return isFinite ? (bits + (kDroppedByTF32 + 1) / 2) & ~kDroppedByTF32 : bits;
}

} // namespace kiln::simulator
