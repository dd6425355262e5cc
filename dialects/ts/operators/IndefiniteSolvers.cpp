// LDLᵀ of symmetric matrices, with Bunch and Kaufman's pivots, as LAPACK stores it. D has blocks of
// 1x1 and 2x2, and the two pivots of a larger block are negative.

#include "dialects/ts/operators/Factorizations.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

/// The next block of D, for each matrix.
struct Block {
  Tensor isPair;
  /// The row and column that change places with the block's last.
  Tensor partner;
};

Block chooseBlock(const Tensor &a, const Size &index) {
  // This bounds the growth of the elements best.
  const double balance = (1 + std::sqrt(17.0)) / 8;
  Tensor place = tensorOf(index);
  Tensor column = abs(a.slice(-1, index, 1));
  Tensor head = column.slice(-2, index, 1);
  Tensor below = where(gt(rowsOf(a), place), column, 0);
  Tensor largest = below.reduce(Combiner::Max, {-2});
  Tensor rival = call("argmax", below, -2, true);
  Tensor row = abs(takeRows(a, rival.squeeze(-1)));
  Tensor isAside = ge(columnsOf(a), place) & ne(columnsOf(a), rival);
  Tensor largestInRow = where(isAside, row, 0).reduce(Combiner::Max, {-1});
  Tensor yields =
      lt(head, balance * largest) & lt(head, balance * largest * (largest / largestInRow));
  return {yields & lt(takeAlong(row, -1, rival), balance * largestInRow),
          where(yields, rival, place)};
}

/// `a` once the block that starts at `index` is eliminated. What follows it stays symmetric.
Tensor eliminateBlock(const Tensor &given, const Size &index, const Block &block, DType dtype) {
  Tensor place = tensorOf(index);
  Tensor columns = columnsOf(given);
  Tensor last = place + block.isPair.to(DType::I64);
  Tensor a = exchangeRows(given, last, block.partner).transpose();
  a = where(ge(columns, place), exchangeRows(a, last, block.partner).transpose(), given);

  Size next = min(index + 1, a.size(-1) - 1);
  Tensor first = a.slice(-1, index, 1);
  Tensor second = where(block.isPair, a.slice(-1, next, 1), 0);
  Tensor head = first.slice(-2, index, 1);
  Tensor joint = first.slice(-2, next, 1);
  Tensor tail = second.slice(-2, next, 1);
  // As multiples of `joint`, which is the block's largest element, nothing overflows.
  Tensor determinant = (head / joint * (tail / joint) - 1) * joint;
  Tensor ofFirst = where(block.isPair, (tail / joint * first - second) / determinant,
                         first / where(eq(head, 0), 1, head));
  Tensor ofSecond = where(block.isPair, (head / joint * second - first) / determinant, 0);
  Tensor rest = eliminate(a, ofFirst * first.transpose() + ofSecond * second.transpose(), dtype);
  Tensor updated = where(gt(columns, last), rest, where(eq(columns, place), ofFirst, ofSecond));
  return where(gt(rowsOf(a), last) & ge(columns, place), updated, a);
}

/// Which pivots are the first of a pair, and which the second.
TensorPair pairsIn(const Tensor &pivots) {
  Tensor isPaired = lt(pivots, 0);
  Tensor isOdd = eq(scan(Combiner::Sum, isPaired.to(DType::I64), -1) & 1, 1);
  return {isPaired & isOdd, isPaired & ~isOdd};
}

std::tuple<Tensor, Tensor, Tensor> factor(const Tensor &given, Ignored /*hermitian*/, bool checks) {
  Tensor matrices = squareMatrices(given);
  auto step = [&](const Size &index, const Tensors &carried) -> Tensors {
    const Tensor &a = carried[0];
    const Tensor &pivots = carried[1];
    Tensor place = tensorOf(index);
    Tensor isOpen = eq(pivots.slice(-1, index, 1), 0);
    Block block = chooseBlock(a, index);
    Tensor isInBlock = eq(columnsOf(a), place) | (block.isPair & eq(columnsOf(a), place + 1));
    Tensor pivot = where(block.isPair, -1 - block.partner, block.partner + 1);
    return {where(isOpen, eliminateBlock(a, index, block, matrices.dtype()), a),
            where(isOpen & isInBlock, pivot, pivots)};
  };
  Tensors start = {mirrored(matrices.to(DType::F64)),
                   full(shapeWith(matrices, -2, {1}), 0, DType::I64)};
  Tensors end = iterate(matrices.size(-1), start, step);
  Tensor pivots = end[1].squeeze(-2);
  Tensor failures = firstFailure(gt(pivots, 0) & ~gt(abs(diagonalOf(end[0])), 0));
  if (checks)
    requireInvertible(failures);
  return {lowerTriangle(end[0]).to(matrices.dtype()), pivots.to(DType::I32),
          failures.to(DType::I32)};
}

Tensor solve(const Tensor &given, const Tensor &givenPivots, const Tensor &b,
             Ignored /*hermitian*/) {
  Tensor packed = squareMatrices(given);
  Size order = packed.size(-1);
  requireIndexDType(givenPivots);
  Tensor pivots =
      withShape(givenPivots, batchedShape(packed, {order}), "the pivots").to(DType::I64);
  requireAll(ne(pivots, 0) & le(abs(pivots), tensorOf(order)), "a pivot is out of range");
  auto [isFirst, isSecond] = pairsIn(pivots);
  Tensor rows = rowsOf(packed);
  Tensor columns = columnsOf(packed);
  Tensor partners = where(isFirst, columns, abs(pivots) - 1);
  Tensor isInD = eq(rows, columns) | (isSecond.unsqueeze(-1) & eq(rows, columns + 1));

  // Each column of L is stored as it was before the exchanges of later blocks.
  Tensor starts = columns - isSecond.to(DType::I64);
  auto exchange = [&](const Size &index, const Tensors &lower) -> Tensors {
    auto current = [&](const Tensor &x) { return x.slice(-1, index, 1).unsqueeze(-1); };
    return {where(lt(columns, current(starts)),
                  exchangeRows(lower[0], tensorOf(index), current(partners)), lower[0])};
  };
  Tensor lower = iterate(order, {where(isInD, 0, packed)}, exchange)[0];

  Tensor permutation = rowOrder(partners, order);
  Tensor x = takeRows(batchedLike(rightSideFor(packed, b), packed), permutation);
  x = solveTriangular(lower, x, /*upper=*/false, /*isUnit=*/true);
  x = LuFactors::of(mirrored(where(isInD, packed, 0))).solve(x);
  x = solveTriangular(lower.transpose(), x, /*upper=*/true, /*isUnit=*/true);
  return takeRows(x, argsort(permutation, -1)).to(b.dtype());
}

} // namespace

void defineIndefiniteSolvers(OperatorTable &table) {
  table.define("linalg_ldl_factor_ex", factor);
  table.define("linalg_ldl_factor", [](Tensor a, Ignored hermitian) {
    auto results = factor(a, hermitian, true);
    return std::pair(std::get<0>(results), std::get<1>(results));
  });
  table.define("linalg_ldl_solve", solve);
}

} // namespace kiln::ts
