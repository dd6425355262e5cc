#include "dialects/ts/operators/RandomStream.h"

#include <cmath>
#include <numbers>

namespace kiln::ts {
namespace {

constexpr int kRounds = 20;
constexpr int64_t kBlocksPerAttempt = 256;

Tensor rotateUp(const Tensor &word, int count) {
  return map(Function::Shl, word, count) | shiftDown(word, 32 - count);
}

/// The pair of words that is added before every fourth round, and after the last. They are one
/// vector, so that one small kernel has all that tells a draw from others of its shape.
Tensor keySchedule(const Draw &draw, const Size &block) {
  constexpr double kParity = 0x1BD11BDA;
  Tensor place = arange(kRounds / 2 + 2).to(DType::I32);
  Tensor pair = shiftDown(place, 1), isSecond = place & 1, turn = (pair + isSecond) % 3;
  Tensor isFirstKey = eq(turn, 0), isSecondKey = eq(turn, 1);
  Tensor first = where(isSecondKey, 0, draw.key.at(0, 0)) +
                 where(isSecondKey, 0, tensorOf(draw.number).to(DType::I32));
  Tensor second = where(isFirstKey, 0, draw.key.at(0, 1));
  Tensor keys = where(isFirstKey | isSecondKey, first ^ second, first ^ second ^ kParity);
  return keys + where(eq(place, 1), tensorOf(block).to(DType::I32), pair * isSecond);
}

/// The counter is `index` and `block`, and the key's first word has the draw's number added.
std::pair<Tensor, Tensor> threefry(const Draw &draw, const Tensor &index, const Size &block) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  Tensor keys = keySchedule(draw, block);
  Tensor x0 = index + keys.at(0, 0), x1 = keys.at(0, 1).expand(index.shape());
  for (int round = 1; round <= kRounds; ++round) {
    x0 = x0 + x1;
    x1 = rotateUp(x1, kRotations[(round - 1) % 8]) ^ x0;
    if (round % 4 == 0) {
      x0 = x0 + keys.at(0, round / 2);
      x1 = x1 + keys.at(0, round / 2 + 1);
    }
  }
  return {x0, x1};
}

/// For angles up to a right one. Unlike the general function, its series runs on whole vectors.
Tensor sineOfAcute(const Tensor &angle) {
  Tensor square = angle * angle, sum = full({}, 1, angle.dtype());
  for (int power = angle.dtype() == DType::F64 ? 21 : 11; power > 1; power -= 2)
    sum = 1 - square * (1.0 / (power * (power - 1))) * sum;
  return angle * sum;
}

} // namespace

int digitsOf(DType dtype) {
  return dtype == DType::F64 ? 53 : dtype == DType::F32 ? 24 : dtype == DType::F16 ? 11 : 8;
}

Tensor shiftDown(const Tensor &x, int count) {
  int kept = 8 * static_cast<int>(byteWidth(x.dtype())) - count;
  auto mask = static_cast<int64_t>((uint64_t{1} << kept) - 1);
  return map(Function::Shr, x, count) & tensorOf(mask, x.dtype());
}

RandomStream::RandomStream(const Draw &draw, Shape sizes, const Size &attempt)
    : draw(draw), shape(std::move(sizes)), block(attempt * kBlocksPerAttempt) {
  constexpr int64_t kMostElements = int64_t{1} << 32;
  Size fits = lessOrEqual(product(shape), kMostElements);
  if (fits == 0)
    unsupported("drawing more than 2^32 random numbers at once");
  require(fits, "cannot draw more than 2^32 random numbers at once");
}

Tensor RandomStream::word() {
  if (spare)
    return *std::exchange(spare, std::nullopt);
  Tensor index = arange(product(shape)).reshape(shape).to(DType::I32);
  auto [first, second] = threefry(draw, index, block);
  block += 1;
  spare = second;
  return first;
}

Tensor RandomStream::bits() {
  Tensor high = map(Function::Shl, word().to(DType::I64), 32);
  return high ^ (word().to(DType::I64) & UINT32_MAX);
}

Tensor RandomStream::uniform(DType dtype) {
  int digits = digitsOf(dtype), leading = std::min(digits, 31);
  auto fraction = [&](int count, int place) {
    return shiftDown(word(), 32 - count).to(widened(dtype)) * std::ldexp(1, -place);
  };
  Tensor result = fraction(leading, leading);
  return digits > leading ? result + fraction(digits - leading, digits) : result;
}

Tensor RandomStream::open(DType dtype) {
  Tensor result = dtype == DType::F64 ? uniform(dtype) + 0x1p-54
                                      : (shiftDown(word(), 1).to(dtype) + 0.5) * 0x1p-31;
  return minimum(result, 1 - std::ldexp(1, -digitsOf(dtype)));
}

Tensor RandomStream::exponential(DType dtype) { return -map(Function::Log1p, -open(dtype)); }

// Box and Muller's method. Half a turn gives the same sines as a whole one.
Tensor RandomStream::normal(DType dtype) {
  Tensor radius = sqrt(-2 * log(open(dtype)));
  return radius * sineOfAcute((uniform(dtype) - 0.5) * std::numbers::pi);
}

} // namespace kiln::ts
