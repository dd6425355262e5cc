#include "dialects/ts/operators/Factorizations.h"

#include "dialects/ts/expansion/Operator.h"

namespace kiln::ts {
namespace {

/// One row or column of each matrix, or of each vector one element. The rank stays.
Tensor rowAt(const Tensor &x, const Size &index) { return x.slice(-2, index, 1); }
Tensor columnAt(const Tensor &x, const Size &index) { return x.slice(-1, index, 1); }

/// `x - factor * v * vᵀ * x`, where `v` is 1 in row `index`, and below that as `column`.
Tensor reflect(const Tensor &x, const Tensor &column, const Size &index, const Tensor &factor) {
  Tensor isBelow = gt(rowsOf(x), tensorOf(index));
  Tensor projection = rowAt(x, index) + where(isBelow, column * x, 0).sum({-2});
  Tensor change = factor * projection;
  return where(isBelow, x - column * change, where(eq(rowsOf(x), tensorOf(index)), x - change, x));
}

} // namespace

Tensor eliminate(const Tensor &a, const Tensor &b, DType dtype) {
  constexpr double kRoundingError = 0x1p-40;
  Tensor rest = a - b;
  return dtype == DType::F64 ? rest : where(lt(abs(rest), abs(a) * kRoundingError), 0, rest);
}

Tensor firstFailure(const Tensor &flags) {
  Tensor beyond = tensorOf(flags.size(-1) + 1);
  Tensor first = where(flags, columnsOf(flags) + 1, beyond).reduce(Combiner::Min, {-1}, false);
  return where(lt(first, beyond), first, 0);
}

void requireInvertible(const Tensor &failures) {
  Size place = greatestOf(failures);
  require(equal(place, 0), "a matrix is singular: element {0} of its factor's diagonal is zero",
          {place});
}

void requirePositiveDefinite(const Tensor &failures) {
  Size order = greatestOf(failures);
  require(equal(order, 0), "a matrix is not positive definite, from its leading minor of order {0}",
          {order});
}

Tensor solveTriangular(const Tensor &a, const Tensor &b, bool upper, bool isUnit) {
  Size order = a.size(-1);
  Tensor triangle = a.to(DType::F64);
  auto substitute = [&](const Size &step, const Tensors &carried) -> Tensors {
    const Tensor &x = carried[0];
    Size index = upper ? order - 1 - step : step;
    Tensor place = tensorOf(index);
    Tensor column = columnAt(triangle, index);
    Tensor solved = isUnit ? rowAt(x, index) : rowAt(x, index) / rowAt(column, index);
    Tensor isOpen = upper ? lt(rowsOf(x), place) : gt(rowsOf(x), place);
    return {where(isOpen, x - column * solved, where(eq(rowsOf(x), place), solved, x))};
  };
  return iterate(order, {batchedLike(b.to(DType::F64), a)}, substitute)[0];
}

Tensor rowOrder(const Tensor &pivots, const Size &count) {
  auto exchange = [&](const Size &index, const Tensors &order) -> Tensors {
    return {exchangeRows(order[0], tensorOf(index), columnAt(pivots, index).unsqueeze(-1))};
  };
  Tensor unmoved = iota(shapeWith(pivots, -1, {count, 1}), -2);
  return iterate(pivots.size(-1), {unmoved}, exchange)[0].squeeze(-1);
}

LuFactors LuFactors::of(const Tensor &matrices) {
  Tensor rows = rowsOf(matrices);
  Tensor columns = columnsOf(matrices);
  auto eliminateColumn = [&](const Size &index, const Tensors &carried) -> Tensors {
    Tensor place = tensorOf(index);
    Tensor candidates = where(ge(rows, place), abs(columnAt(carried[0], index)), -1);
    Tensor best = call("argmax", candidates, -2, true);
    Tensor a = exchangeRows(carried[0], place, best);
    Tensor pivot = columnAt(rowAt(a, index), index);
    Tensor multipliers = columnAt(a, index) / where(eq(pivot, 0), 1, pivot);
    Tensor rest = eliminate(a, multipliers * rowAt(a, index), matrices.dtype());
    return {where(gt(rows, place) & ge(columns, place),
                  where(eq(columns, place), multipliers, rest), a),
            where(eq(columnsOf(carried[1]), place), best.squeeze(-1), carried[1])};
  };
  Size count = diagonalLength(matrices);
  Tensors start = {matrices.to(DType::F64), full(batchedShape(matrices, {count}), 0, DType::I64)};
  Tensors end = iterate(count, start, eliminateColumn);
  return {end[0], end[1]};
}

Tensor LuFactors::parity() const {
  Tensor exchanges = ne(pivots, columnsOf(pivots)).to(DType::I64).sum({-1}, false);
  return (1 - 2 * (exchanges & 1)).to(DType::F64);
}

Tensor LuFactors::solve(const Tensor &b, bool transposed) const {
  Tensor order = rowOrder(pivots, packed.size(-2));
  if (!transposed) {
    Tensor permuted = takeRows(batchedLike(b, packed), order);
    Tensor half = solveTriangular(packed, permuted, /*upper=*/false, /*isUnit=*/true);
    return solveTriangular(packed, half, /*upper=*/true);
  }
  Tensor half = solveTriangular(packed.transpose(), b, /*upper=*/false);
  Tensor permuted = solveTriangular(packed.transpose(), half, /*upper=*/true, /*isUnit=*/true);
  return takeRows(permuted, argsort(order, -1));
}

CholeskyFactor CholeskyFactor::of(const Tensor &matrices) {
  Tensor columns = columnsOf(matrices);
  auto eliminateColumn = [&](const Size &index, const Tensors &carried) -> Tensors {
    const Tensor &a = carried[0];
    Tensor place = tensorOf(index);
    Tensor pivot = columnAt(rowAt(a, index), index);
    Tensor failures = where(eq(carried[1], 0) & ~gt(pivot, 0), place + 1, carried[1]);
    Tensor column = columnAt(a, index) / sqrt(pivot);
    Tensor rest = eliminate(a, column * column.transpose(), matrices.dtype());
    return {where(eq(failures, 0) & ge(columns, place), where(eq(columns, place), column, rest), a),
            failures};
  };
  Tensors start = {matrices.to(DType::F64), full(batchedShape(matrices, {1, 1}), 0, DType::I64)};
  Tensors end = iterate(matrices.size(-1), start, eliminateColumn);
  return {lowerTriangle(end[0]), end[1].reshape(batchOf(matrices))};
}

QrFactors QrFactors::of(const Tensor &matrices) {
  Tensor rows = rowsOf(matrices);
  Tensor columns = columnsOf(matrices);
  auto reflectColumn = [&](const Size &index, const Tensors &carried) -> Tensors {
    const Tensor &a = carried[0];
    Tensor place = tensorOf(index);
    Tensor column = columnAt(a, index);
    Tensor head = rowAt(column, index);
    Tensor tail = where(gt(rows, place), column * column, 0).sum({-2});
    Tensor isDone = eq(tail, 0);
    Tensor image = where(isDone, head, -map(Function::Copysign, sqrt(head * head + tail), head));
    Tensor factor = where(isDone, 0, (image - head) / image);
    Tensor vector = column / where(isDone, 1, head - image);
    Tensor packed = where(gt(rows, place), vector, where(eq(rows, place), image, column));
    return {where(gt(columns, place), reflect(a, vector, index, factor),
                  where(eq(columns, place), packed, a)),
            where(eq(columnsOf(carried[1]), place), factor.squeeze(-1), carried[1])};
  };
  Size count = diagonalLength(matrices);
  Tensor wide = matrices.to(DType::F64);
  Tensor scales = scaleOf(wide, {-2});
  Tensors start = {wide / scales, full(batchedShape(matrices, {count}), 0, DType::F64)};
  Tensors end = iterate(count, start, reflectColumn);
  return {where(le(rows, columns), end[0] * scales, end[0]), end[1]};
}

Tensor QrFactors::multiply(const Tensor &x, bool transposed) const {
  Size count = factors.size(-1);
  auto reflectOnce = [&](const Size &step, const Tensors &carried) -> Tensors {
    Size index = transposed ? step : count - 1 - step;
    return {reflect(carried[0], columnAt(packed, index), index,
                    columnAt(factors, index).unsqueeze(-1))};
  };
  return iterate(count, {x.to(DType::F64)}, reflectOnce)[0];
}

} // namespace kiln::ts
