#include "passes/targets/cuda/WarpProduct.h"

#include "passes/targets/cuda/HopperInstructions.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// Without tensor cores, the lanes form a grid that is repeated over the warp's tile.
constexpr int64_t kLaneRows = 4, kLaneColumns = 8;
/// A tensor-core instruction makes this tile, of which each lane has four sums.
constexpr int64_t kFragmentRows = 16, kFragmentColumns = 8;

} // namespace

DType sumTypeOf(DType operand) {
  return isInteger(operand) && byteWidth(operand) < 4 ? DType::I32 : widened(operand);
}

WarpProduct::WarpProduct(ThreadBlock &block, DType dtype, Multiplier multiplier, int64_t rows,
                         int64_t columns, Size firstRow, Size firstColumn)
    : block(block), dtype(dtype), sumType(sumTypeOf(dtype)), multiplier(multiplier), rows(rows),
      columns(columns), firstRow(std::move(firstRow)), firstColumn(std::move(firstColumn)),
      lane(block.emitter.name(mod(block.thread, kWarpSize), kWarpSize)) {}

std::pair<Size, Size> WarpProduct::placeOf(int64_t sum) const {
  if (multiplier == Multiplier::Lanes) {
    int64_t across = columns / kLaneColumns;
    return {firstRow + sum / across * kLaneRows + floorDiv(lane, kLaneColumns),
            firstColumn + sum % across * kLaneColumns + mod(lane, kLaneColumns)};
  }
  int64_t fragment = sum / 4, across = columns / kFragmentColumns;
  return {firstRow + fragment / across * kFragmentRows + sum % 4 / 2 * 8 + floorDiv(lane, 4),
          firstColumn + fragment % across * kFragmentColumns + mod(lane, 4) * 2 + sum % 2};
}

int64_t WarpProduct::ownRowOf(int64_t sum) const {
  return sum / 4 / (columns / kFragmentColumns) * 2 + sum % 4 / 2;
}

WarpProduct::Values WarpProduct::zeros() const {
  return Values(rows * columns / kWarpSize,
                block.emitter.zero(block.arithmetic.registerType(sumType)));
}

WarpProduct::Values WarpProduct::multiply(Values sums, const OperandTile &a, const OperandTile &b,
                                          const Size &firstChunk, int64_t chunks) const {
  if (multiplier == Multiplier::Lanes)
    return inLanes(sums, a, firstChunk, chunks,
                   [&](auto &&column, auto &&chunk) { return elementsOf(b, column, chunk); });
  if (multiplier == Multiplier::Warpgroup)
    return inWarpgroup(sums, a, b, firstChunk, chunks);
  for (int64_t step = 0; step < chunks; step += 2) {
    Size chunk = firstChunk + step;
    auto left = [&](int64_t row) {
      return fragments(a.address(firstRow + row + mod(lane, 16), chunk + floorDiv(lane, 16)),
                       false);
    };
    onTensorCores(sums, b.dtype, left, [&](const Size &column) {
      Size row = column + floorDiv(lane, 16) * 8 + mod(lane, 8);
      return fragments(b.address(row, chunk + mod(floorDiv(lane, 8), 2)), false);
    });
  }
  return sums;
}

WarpProduct::Values WarpProduct::multiplyUntransposed(Values sums, const OperandTile &a,
                                                      const OperandTile &b) const {
  int64_t width = a.chunkWidth();
  return inLanes(sums, a, 0, a.chunks(), [&](auto &&column, auto &&chunk) {
    return llvm::map_to_vector(llvm::seq(width),
                               [&](int64_t i) { return b.load(chunk * width + i, column, 1); });
  });
}

WarpProduct::Values WarpProduct::multiplyHeld(Values sums, ValueRange a, const OperandTile &b,
                                              const Size &firstOfB) const {
  // Two neighbouring fragments of sums lie in the lanes as one fragment of a left operand does.
  constexpr int64_t kHeld = 8, kStep = 2 * kFragmentColumns;
  int64_t steps = std::ssize(a) / kHeld / (rows / kFragmentRows);
  for (int64_t step : llvm::seq(steps)) {
    auto left = [&](int64_t row) {
      ValueRange held = a.slice((row / kFragmentRows * steps + step) * kHeld, kHeld);
      return llvm::map_to_vector(llvm::seq(kHeld / 2), [&](int64_t i) {
        return packHalves(block.emitter, dtype, held.slice(2 * i, 2));
      });
    };
    onTensorCores(sums, b.dtype, left, [&](const Size &column) {
      Size chunk = floorDiv(column, b.chunkWidth()) + floorDiv(lane, 16);
      return fragments(b.address(firstOfB + step * kStep + mod(lane, 16), chunk), true);
    });
  }
  return sums;
}

WarpProduct::Values WarpProduct::inWarpgroup(Values sums, const OperandTile &a,
                                             const OperandTile &b, const Size &firstChunk,
                                             int64_t chunks) const {
  Size groupRow = floorDiv(firstRow, kWarpgroupRows) * kWarpgroupRows;
  beginProducts(block.emitter);
  for (int64_t step = 0; step < chunks; step += 2)
    sums = startProduct(block.emitter, dtype, a.descriptor(groupRow, firstChunk + step),
                        b.descriptor(firstColumn, firstChunk + step), sums);
  commitProducts(block.emitter);
  return sums;
}

WarpProduct::Values WarpProduct::fragments(Value row, bool transposed) const {
  Values registers = loadMatrices(block.emitter, row, transposed);
  if (dtype == DType::F32)
    for (Value &bits : registers)
      bits = roundToTF32(block.emitter, bits);
  return registers;
}

void WarpProduct::onTensorCores(Values &sums, DType ofRight, function_ref<Values(int64_t)> left,
                                function_ref<Values(const Size &)> right) const {
  auto lefts = llvm::map_to_vector(llvm::seq(rows / kFragmentRows),
                                   [&](int64_t i) { return left(i * kFragmentRows); });
  int64_t across = columns / kFragmentColumns;
  for (int64_t first = 0; first < across; first += 2) {
    Values pair = right(firstColumn + first * kFragmentColumns);
    for (auto [down, a] : llvm::enumerate(lefts))
      for (int64_t i : {0, 1}) {
        Value *sum = &sums[4 * (down * across + first + i)];
        llvm::copy(multiplyFragments(block.emitter, dtype, ofRight, a,
                                     ArrayRef(pair).slice(2 * i, 2), ArrayRef(sum, 4)),
                   sum);
      }
  }
}

WarpProduct::Values WarpProduct::elementsOf(const OperandTile &tile, const Size &row,
                                            const Size &chunk) const {
  Value vector = block.arithmetic.convert(tile.load(row, chunk, tile.chunkWidth()), dtype, sumType);
  return llvm::map_to_vector(llvm::seq(tile.chunkWidth()), [&](int64_t i) -> Value {
    return vector::ExtractOp::create(block.emitter, vector, i);
  });
}

WarpProduct::Values WarpProduct::inLanes(Values start, const OperandTile &a, const Size &firstChunk,
                                         int64_t chunks, Loader b) const {
  int64_t across = columns / kLaneColumns;
  return block.emitter.loop(chunks, start, [&](const Size &step, ValueRange carried) {
    Size chunk = firstChunk + step;
    Values sums(carried);
    auto right = llvm::map_to_vector(llvm::seq(across),
                                     [&](int64_t sum) { return b(placeOf(sum).second, chunk); });
    for (size_t first = 0; first < sums.size(); first += across)
      for (auto [k, x] : llvm::enumerate(elementsOf(a, placeOf(first).first, chunk)))
        for (auto [sum, column] : llvm::zip(llvm::drop_begin(sums, first), right))
          sum = block.number(x).mulAdd(block.number(column[k]), block.number(sum));
    return sums;
  });
}

WarpProduct::Values WarpProduct::scaleRows(Values sums, Value factors) const {
  for (auto [i, sum] : llvm::enumerate(sums))
    sum =
        block.number(sum) * block.number(block.arithmetic.load(sumType, factors, placeOf(i).first));
  return sums;
}

void WarpProduct::store(ValueRange sums, const SumTile &tile, const Size &slice) const {
  size_t together = multiplier == Multiplier::Lanes ? 1 : 2;
  for (size_t i = 0; i < sums.size(); i += together) {
    Value value = sums[i];
    if (together > 1)
      value = vector::FromElementsOp::create(
          block.emitter, Emitter::withLanes(value.getType(), together), sums.slice(i, together));
    auto [row, column] = placeOf(i);
    tile.store(value, slice, row, column);
  }
}

} // namespace kiln::cuda
