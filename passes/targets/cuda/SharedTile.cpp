#include "passes/targets/cuda/SharedTile.h"

#include "passes/targets/cuda/DirectReads.h"
#include "passes/targets/cuda/HopperInstructions.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

constexpr int64_t kBankRowBytes = 4 * kWarpSize;
constexpr int64_t kChunksInBankRow = kBankRowBytes / kVectorBytes;
/// A thread with more copies than this makes them in a loop.
constexpr int64_t kMostUnrolledCopies = 16;

/// A warp stores eight words in each of four rows at a time, and loads the rows one after another.
/// Rows that fill the banks are padded for that. In the others, every other pair of rows has its
/// eights swapped.
bool fillsBanks(int64_t columns) { return columns % kWarpSize == 0; }
int64_t sumPitch(int64_t columns) { return columns + (fillsBanks(columns) ? 8 : 0); }

} // namespace

int64_t OperandTile::bytesFor(DType dtype, int64_t rows, int64_t columns) {
  return rows * llvm::alignTo(columns * byteWidth(dtype), kBankRowBytes);
}

OperandTile::OperandTile(ThreadBlock &block, DType dtype, int64_t rows, int64_t columns,
                         int64_t stages)
    : block(block), dtype(dtype), rows(rows), columns(columns),
      memory(block.allocateShared(stages * bytesFor(dtype, rows, columns))) {}

OperandTile OperandTile::stage(const Size &number) const {
  OperandTile tile = *this;
  tile.memory = block.emitter.advance(memory, number * bytesFor(dtype, rows, columns));
  return tile;
}

Value OperandTile::address(const Size &row, const Size &chunk) const {
  Emitter &emitter = block.emitter;
  auto lowBits = [&](const Size &size) {
    return block.number(emitter.evaluate(mod(size, kChunksInBankRow)));
  };
  Size offset = (floorDiv(chunk, kChunksInBankRow) * rows + row) * kBankRowBytes;
  // The constant comes last, so that it folds into the instruction.
  Value varying = block.number(emitter.evaluate(offset - offset.constantTerm())) +
                  (lowBits(chunk) ^ lowBits(row)) * kVectorBytes;
  return emitter.advance(emitter.advance(memory, varying), offset.constantTerm());
}

Value OperandTile::descriptor(const Size &row, const Size &chunk) const {
  Size chunks = (floorDiv(chunk, kChunksInBankRow) * rows + row) * kChunksInBankRow +
                mod(chunk, kChunksInBankRow);
  return block.number(describeMatrix(block.emitter, memory)) +
         block.number(block.emitter.evaluate(chunks));
}

Value OperandTile::load(const Size &row, const Size &number, int64_t width) const {
  Run run = runFrom(mod(number * width, chunkWidth()), width);
  return block.arithmetic.load(dtype, address(row, floorDiv(number * width, chunkWidth())),
                               run.position, run.lanes);
}

void OperandTile::store(Value value, const Size &row, const Size &number, int64_t width) const {
  Run run = runFrom(mod(number * width, chunkWidth()), width);
  block.arithmetic.store(dtype, value, address(row, floorDiv(number * width, chunkWidth())),
                         run.position, run.lanes);
}

void OperandTile::fill(Value tensor, const Placement &placement) const {
  for (int64_t width = chunkWidth(); width * byteWidth(dtype) >= 4; width /= 2)
    if (copy(tensor, placement, width))
      return;
  compute(tensor, placement);
}

bool OperandTile::copy(Value tensor, const Placement &placement, int64_t width) const {
  Emitter &emitter = block.emitter;
  Size vectors = floorDiv(placement.columns, width);
  auto trace = [&](const Size &row, const Size &vector) {
    return traceVector(tensor, placement.indexOf(row, vector * width + Emitter::laneNumber(width)),
                       Emitter::laneNumber(width));
  };
  std::optional<DirectRead> any =
      trace(Size::index("#row", placement.rows), Size::index("#vector", vectors));
  if (mod(placement.columns, width) != 0 || product(shapeOf(tensor)) == 0 || !any ||
      !isa<BlockArgument>(any->tensor) || mod(any->offset, width) != 0)
    return false;

  int64_t perRow = columns / width;
  int64_t bytes = width * byteWidth(dtype);
  Value source = block.memoryOf(any->tensor);
  block.share(rows * perRow, rows * perRow <= kMostUnrolledCopies * block.threads, [&](auto &&i) {
    Size row = placement.firstRow + floorDiv(i, perRow);
    Size vector = floorDiv(placement.firstColumn, width) + mod(i, perRow);
    // Left as a sum, a column shows which of its parts the threads have in common.
    Size column = less(vector, vectors) == 1 ? vector : block.clamped(vector, vectors);
    Size clampedRow = block.clamped(row, placement.rows);
    auto here = [&](const Size &size) {
      return size.substitute("#row", clampedRow).substitute("#vector", column);
    };
    Number isInside = block.number(emitter.holds(less(row, placement.rows))) &
                      block.number(emitter.holds(less(vector, vectors)));
    for (const Size &condition : any->conditions)
      isInside = isInside & block.number(emitter.holds(here(condition)));
    // The first part stays the same as a tile moves along its rows.
    Size ofRow = any->offset.substitute("#vector", 0);
    Value from = emitter.advance(emitter.advance(source, here(ofRow) * byteWidth(dtype)),
                                 here(any->offset - ofRow) * byteWidth(dtype));
    Size byte = mod(i, perRow) * bytes;
    Value to = emitter.advance(address(floorDiv(i, perRow), floorDiv(byte, kVectorBytes)),
                               mod(byte, kVectorBytes));
    copyAsync(emitter, to, from, bytes, isInside);
  });
  return true;
}

void OperandTile::compute(Value tensor, const Placement &placement) const {
  Emitter &emitter = block.emitter;
  int64_t width = widthDividing(placement.columns, dtype);
  Size vectors = floorDiv(placement.columns, width);
  // A thread fills whole words.
  int64_t together = llvm::divideCeil(4, width * byteWidth(dtype));
  int64_t perRow = columns / width;
  block.share(rows * perRow / together, false, [&](const Size &piece) {
    for (int64_t part : llvm::seq(together)) {
      Index at = delinearize(piece * together + part, {rows, perRow});
      Size row = placement.firstRow + at[0];
      Size vector = floorDiv(placement.firstColumn, width) + at[1];
      auto element = [&] {
        Run run = block.runAt(block.emitter.name(vector, vectors), placement.columns, width);
        return ElementEmitter(block, run.lanes)
            .at(tensor, placement.indexOf(block.emitter.name(row, placement.rows), run.position));
      };
      Value isInside = emitter.holds(both(less(row, placement.rows), less(vector, vectors)));
      store(emitter.guard(isInside, element, emitter.zero(block.arithmetic.registerType(dtype))),
            at[0], at[1], width);
    }
  });
}

int64_t SumTile::bytesFor(DType dtype, int64_t rows, int64_t columns) {
  return rows * sumPitch(columns) * byteWidth(dtype);
}

SumTile::SumTile(ThreadBlock &block, DType dtype, int64_t rows, int64_t columns, int64_t slices)
    : block(block), dtype(dtype), ownRows(rows / block.clusterSize), columns(columns),
      slices(slices * block.clusterSize),
      memory(block.allocateShared(slices * bytesFor(dtype, rows, columns))),
      firstSlice(mod(block.emitter.define(blockId(block.emitter), INT32_MAX), block.clusterSize) *
                 slices) {}

Size SumTile::offsetOf(const Size &slice, const Size &row, const Size &column) const {
  Size half = mod(floorDiv(column, 8), 2);
  Size swap = fillsBanks(columns) ? 0 : mod(half + floorDiv(row, 2), 2) - half;
  return (slice * ownRows + row) * sumPitch(columns) + column + 8 * swap;
}

void SumTile::store(Value value, const Size &slice, const Size &row, const Size &column) const {
  Value owner = block.inBlock(memory, floorDiv(row, ownRows));
  Run run =
      runFrom(offsetOf(firstSlice + slice, mod(row, ownRows), column), Emitter::widthOf(value));
  block.arithmetic.store(dtype, value, owner, run.position, run.lanes);
}

Value SumTile::load(const Size &row, const Size &column, int64_t width) const {
  auto part = [&](int64_t slice) {
    Run run = runFrom(offsetOf(slice, row, column), width);
    return block.number(block.arithmetic.load(dtype, memory, run.position, run.lanes));
  };
  Number sum = part(0);
  for (int64_t slice = 1; slice < slices; ++slice)
    sum = sum + part(slice);
  return sum;
}

} // namespace kiln::cuda
