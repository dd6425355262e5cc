#include "passes/targets/cuda/Epilogue.h"

#include "passes/graph/Views.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// The vectors that a thread stores, and those that it loads, before it waits again.
constexpr int64_t kMostPieces = 8, kMostLoaded = 16;

} // namespace

SmallVector<Value> otherOperandsOf(const Kernel &kernel) {
  DenseSet<Operation *> following{kernel.anchor};
  auto follows = [&](Value value) { return following.contains(value.getDefiningOp()); };
  SetVector<Value> operands;
  for (Operation &op : *kernel.anchor->getBlock())
    if (op.hasTrait<trait::Elementwise>() && llvm::any_of(op.getOperands(), follows)) {
      following.insert(&op);
      for (Value operand : op.getOperands())
        if (!follows(operand) && !floatConstantOf(skipViews(operand)))
          operands.insert(operand);
    }
  return operands.takeVector();
}

Epilogue::Epilogue(ThreadBlock &block, DType sumType, Placement placement, int64_t rows,
                   int64_t columns)
    : block(block), sumType(sumType), placement(std::move(placement)), rows(rows), columns(columns),
      width(widthDividing(this->placement.columns, sumType)),
      stride(block.threads -
             (block.threads < columns / width ? 0 : block.threads % (columns / width))),
      turns(llvm::divideCeil(rows * columns / width, stride)),
      operands(otherOperandsOf(block.kernel)) {
  operands.truncate(std::min<size_t>(operands.size(), kMostLoaded));
}

Epilogue::Piece Epilogue::pieceAt(const Size &turn) const {
  int64_t perRow = columns / width;
  Size number = turn * stride + block.thread;
  Size row =
      block.emitter.name(floorDiv(number, perRow), (turns * stride + block.threads) / perRow + 1);
  Size vector = floorDiv(placement.firstColumn, width) + mod(number, perRow);
  Size vectors = floorDiv(placement.columns, width);
  Size isInside =
      both(both(less(block.thread, stride) * less(number, rows * perRow), less(vector, vectors)),
           less(placement.firstRow + floorDiv(number, perRow), placement.rows));
  Run run = block.runAt(block.clamped(vector, vectors), placement.columns, width);
  Index index =
      placement.indexOf(block.clamped(placement.firstRow + row, placement.rows), run.position);
  return {row,       mod(number, perRow) * width,     isInside, index,
          run.lanes, ElementEmitter(block, run.lanes)};
}

Epilogue::Pieces Epilogue::load(const Size &firstTurn, int64_t count) const {
  Pieces pieces;
  for (int64_t turn : llvm::seq(count)) {
    Piece &piece = pieces.emplace_back(pieceAt(firstTurn + turn));
    for (Value operand : operands)
      piece.elements.at(operand, piece.index);
  }
  return pieces;
}

void Epilogue::store(Pieces pieces, const SumTile &sums) const {
  DType resultType = dtypeOf(block.kernel.anchor->getResult(0));
  for (Piece &piece : pieces)
    block.emitter.when(piece.isInside, [&] {
      Value sum = sums.load(piece.row, piece.column, width);
      piece.elements.storeResults(piece.index, block.arithmetic.convert(sum, sumType, resultType));
    });
}

void Epilogue::loadEarly() {
  if (turns <= kMostPieces && turns * std::ssize(operands) <= kMostLoaded)
    early = load(0, turns);
}

void Epilogue::finish(const SumTile &sums) {
  if (!early.empty())
    return store(std::move(early), sums);
  int64_t batches = llvm::divideCeil(
      turns, std::min(kMostPieces, kMostLoaded / std::max<int64_t>(operands.size(), 1)));
  int64_t together = llvm::divideCeil(turns, batches);
  turns = batches * together;
  block.emitter.loop(batches,
                     [&](const Size &batch) { store(load(batch * together, together), sums); });
}

void Epilogue::spill(const SumTile &sums, Value memory,
                     function_ref<Size(const Index &)> offsetOf) {
  block.emitter.loop(turns, [&](const Size &turn) {
    Piece piece = pieceAt(turn);
    block.emitter.when(piece.isInside, [&] {
      block.arithmetic.store(sumType, sums.load(piece.row, piece.column, width), memory,
                             offsetOf(piece.index), piece.lanes);
    });
  });
}

} // namespace kiln::cuda
