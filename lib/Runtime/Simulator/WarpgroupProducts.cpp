// `wgmma`, as each of its four warps sees it: an `mma.sync` of 16 of the rows, whose operands come
// from shared memory as the PTX ISA's matrix descriptors say.

#include "lib/Runtime/Simulator/Multiprocessor.h"
#include "lib/Runtime/Simulator/Violation.h"

#include <algorithm>

namespace kiln::simulator {
namespace {

constexpr int kChunkBytes = 16, kRowBytes = 128, kWarpsInGroup = 4;

int64_t offsetIn(uint64_t descriptor, int row, int chunk) {
  constexpr uint64_t kField = 0x3fff;
  auto start = int64_t(descriptor & kField) * kChunkBytes;
  auto betweenEightRows = int64_t(descriptor >> 32 & kField) * kChunkBytes;
  if (descriptor >> 46 != uint64_t{1} << 16)
    violation("a matrix descriptor has another swizzle than that of 128 bytes");
  if (start % (8 * kRowBytes) > kRowBytes - 2 * kChunkBytes)
    violation("misaligned: a matrix descriptor starts at byte ", start);
  int64_t plain = start + row / 8 * betweenEightRows + row % 8 * kRowBytes + chunk * kChunkBytes;
  return plain ^ (plain / kRowBytes % 8 * kChunkBytes);
}

} // namespace

void Multiprocessor::multiplyInWarpgroup(const Warp &warp, Lane &first) {
  if (launch->threads % (kWarpsInGroup * kWarpSize) != 0)
    violation("a warpgroup has fewer than four warps");
  if (!first.hasBegunProducts)
    violation("a warpgroup's product has no fence before it");
  if (!isPublished)
    violation("a warpgroup's product reads shared memory that no proxy fence has published");
  uint64_t a = wideOperand(warp[0]), b = wideOperand(warp[0] + 2);
  for (uint32_t *operands : warp) {
    if (wideOperand(operands) != a || wideOperand(operands + 2) != b)
      violation("the lanes of a warp give different matrix descriptors");
    std::copy_backward(operands + 4, operands + 8, operands + 10);
  }
  int row = first.threadId / kWarpSize % kWarpsInGroup * 16;
  for (int i = 0; i < 4; ++i)
    readOperand(warp, first, a, row + i % 2 * 8, i / 2, i);
  for (int i = 0; i < 2; ++i)
    readOperand(warp, first, b, first.variant * 8, i, 4 + i);
  multiply(warp, first.instruction == Instruction::ProductF16 ? Instruction::MultiplyF16
                                                              : Instruction::MultiplyBF16);
}

void Multiprocessor::readOperand(const Warp &warp, Lane &first, uint64_t descriptor, int row,
                                 int chunk, int number) {
  const std::byte *rows[8];
  for (int i = 0; i < 8; ++i) {
    int64_t offset = sharedOffset(first.sharedMemory + offsetIn(descriptor, row + i, chunk),
                                  kChunkBytes, kChunkBytes);
    races.read(offset, kChunkBytes, RaceDetector::kManyThreads);
    first.productOperands.push_back({offset, first.committedProducts});
    rows[i] = &sharedMemory[offset];
  }
  distributeMatrix(warp, number, rows, /*transposed=*/false);
}

/// A product may read its operands as late as this.
void Multiprocessor::waitForProducts(Lane &first, int64_t groupsLeft) {
  std::erase_if(first.productOperands, [&](const Operand &operand) {
    races.read(operand.offset, kChunkBytes, RaceDetector::kManyThreads);
    return operand.group < first.committedProducts - groupsLeft;
  });
}

} // namespace kiln::simulator
