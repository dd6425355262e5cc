#include "passes/targets/cuda/WarpProduct.h"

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

WarpProduct::WarpProduct(ThreadBlock &block, DType dtype, bool usesTensorCores, int64_t rows,
                         int64_t columns, Size firstRow, Size firstColumn)
    : block(block), dtype(dtype), sumType(sumTypeOf(dtype)), usesTensorCores(usesTensorCores),
      rows(rows), columns(columns), firstRow(std::move(firstRow)),
      firstColumn(std::move(firstColumn)),
      lane(block.emitter.name(mod(block.thread, kWarpSize), kWarpSize)) {}

std::pair<Size, Size> WarpProduct::placeOf(int64_t sum) const {
  if (!usesTensorCores) {
    int64_t across = columns / kLaneColumns;
    return {firstRow + sum / across * kLaneRows + floorDiv(lane, kLaneColumns),
            firstColumn + sum % across * kLaneColumns + mod(lane, kLaneColumns)};
  }
  int64_t fragment = sum / 4, across = columns / kFragmentColumns;
  return {firstRow + fragment / across * kFragmentRows + sum % 4 / 2 * 8 + floorDiv(lane, 4),
          firstColumn + fragment % across * kFragmentColumns + mod(lane, 4) * 2 + sum % 2};
}

WarpProduct::Values WarpProduct::zeros() const {
  return Values(rows * columns / kWarpSize,
                block.emitter.zero(block.arithmetic.registerType(sumType)));
}

WarpProduct::Values WarpProduct::multiply(Values sums, const OperandTile &a, const OperandTile &b,
                                          const Size &firstChunk, int64_t chunks) const {
  if (!usesTensorCores)
    return inLanes(sums, a, firstChunk, chunks,
                   [&](auto &&column, auto &&chunk) { return elementsOf(b, column, chunk); });
  return onTensorCores(sums, a, firstChunk, chunks, [&](auto &&column, auto &&chunk) {
    Size row = column + floorDiv(lane, 16) * 8 + mod(lane, 8);
    return fragments(b.address(row, chunk + mod(floorDiv(lane, 8), 2)), false);
  });
}

WarpProduct::Values WarpProduct::multiplyUntransposed(Values sums, const OperandTile &a,
                                                      const OperandTile &b) const {
  int64_t width = a.chunkWidth();
  if (!usesTensorCores)
    return inLanes(sums, a, 0, a.chunks(), [&](auto &&column, auto &&chunk) {
      return llvm::map_to_vector(llvm::seq(width),
                                 [&](int64_t i) { return b.load(chunk * width + i, column, 1); });
    });
  return onTensorCores(sums, a, 0, a.chunks(), [&](auto &&column, auto &&chunk) {
    Size row = chunk * width + mod(lane, 16);
    return fragments(b.address(row, floorDiv(column, width) + floorDiv(lane, 16)), true);
  });
}

WarpProduct::Values WarpProduct::fragments(Value row, bool transposed) const {
  Values registers = loadMatrices(block.emitter, row, transposed);
  if (dtype == DType::F32)
    for (Value &bits : registers)
      bits = roundToTF32(block.emitter, bits);
  return registers;
}

WarpProduct::Values WarpProduct::onTensorCores(Values sums, const OperandTile &a,
                                               const Size &firstChunk, int64_t chunks,
                                               Loader b) const {
  for (int64_t step = 0; step < chunks; step += 2) {
    Size chunk = firstChunk + step;
    Values right;
    for (int64_t column = 0; column < columns; column += 2 * kFragmentColumns)
      right.append(b(firstColumn + column, chunk));
    Value *sum = sums.begin();
    for (int64_t row = 0; row < rows; row += kFragmentRows) {
      Values left =
          fragments(a.address(firstRow + row + mod(lane, 16), chunk + floorDiv(lane, 16)), false);
      for (size_t pair = 0; pair < right.size(); pair += 2)
        sum = llvm::copy(multiplyFragments(block.emitter, dtype, left,
                                           ArrayRef(right).slice(pair, 2), ArrayRef(sum, 4)),
                         sum);
    }
  }
  return sums;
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
  size_t together = usesTensorCores ? 2 : 1;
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
