// The diagonals and triangles of matrices.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

/// Where a diagonal lies in a row-major matrix.
struct Diagonal {
  Size start;
  Size count;
  Size step;
};

Diagonal diagonalOf(const Tensor &matrices, const Size &offset) {
  Size row = min(max(-offset, 0), matrices.size(-2));
  Size column = min(max(offset, 0), matrices.size(-1));
  Size count = min(matrices.size(-2) - row, matrices.size(-1) - column);
  return {min(row * matrices.size(-1) + column, matrices.size(-2) * matrices.size(-1)), count,
          matrices.size(-1) + 1};
}

/// Moves two dimensions to the end.
Tensor asMatrices(const Tensor &x, int64_t first, int64_t second) {
  requireLeastRank(x, 2);
  return call("movedim.intlist", x, Ints{first, second}, Ints{-2, -1});
}

Tensor diagonal(const Tensor &self, const Size &offset, int64_t first, int64_t second) {
  Tensor matrices = asMatrices(self, first, second);
  auto [start, count, step] = diagonalOf(matrices, offset);
  return matrices.flatten(-2).slice(-1, start, count, step);
}

Tensor withDiagonal(const Tensor &self, const Tensor &source, const Size &offset, int64_t first,
                    int64_t second) {
  Tensor matrices = asMatrices(self, first, second);
  auto [start, count, step] = diagonalOf(matrices, offset);
  Tensor flat = matrices.flatten(-2);
  Tensor update = withShape(source, shapeWith(flat, -1, {count}), "the source").to(self.dtype());
  return call("movedim.intlist",
              insertAlong(flat, -1, update, start, step).reshape(matrices.shape()), Ints{-2, -1},
              Ints{first, second});
}

Tensor embedDiagonal(const Tensor &self, const Size &offset, int64_t first, int64_t second) {
  Size side = self.size(-1) + max(offset, -offset);
  Tensor zeros = full(shapeWith(self, -1, {side, side}), 0, self.dtype());
  return call("movedim.intlist", withDiagonal(zeros, self, offset, -2, -1), Ints{-2, -1},
              Ints{first, second});
}

Tensor diag(const Tensor &self, const Size &offset) {
  if (self.rank() == 1)
    return embedDiagonal(self, offset, 0, 1);
  requireRank(self, 2, "an input that is not a vector");
  return diagonal(self, offset, 0, 1);
}

Tensor fillDiagonal(const Tensor &self, const Scalar &value, bool wrap) {
  if (self.rank() != 2 || wrap)
    unsupported("filling a diagonal that wraps, or is not a matrix's");
  return where(eq(iota(self.shape(), 0), iota(self.shape(), 1)), value.toChecked(self.dtype()),
               self);
}

/// Which elements lie on the diagonal `offset`, or on the given side of it.
Tensor triangle(bool upper, const Shape &shape, const Size &offset) {
  Tensor diagonals = iota(shape, 1) - iota(shape, 0);
  return upper ? ge(diagonals, tensorOf(offset)) : le(diagonals, tensorOf(offset));
}

/// How many elements lie on or below the diagonal `offset`.
Size lowerTriangleSize(const Size &rows, const Size &columns, const Size &offset) {
  auto staircase = [](const Size &n) { return floorDiv(max(n, 0) * (max(n, 0) + 1), 2); };
  return staircase(rows + offset) - staircase(offset) - staircase(rows + offset - columns) +
         staircase(offset - columns);
}

Tensor triangleIndices(bool upper, const Size &rows, const Size &columns, const Size &offset) {
  Size count = upper ? rows * columns - lowerTriangleSize(rows, columns, offset - 1)
                     : lowerTriangleSize(rows, columns, offset);
  Tensor pairs = call("nonzero", triangle(upper, checkedShape({rows, columns}), offset));
  return withShape(pairs, {count, 2}, "the triangle").transpose();
}

} // namespace

void defineDiagonals(OperatorTable &table) {
  table.defineView("diagonal linalg_diagonal", diagonal);
  defineCopies(table, "diagonal");
  table.defineDense("diagonal_scatter", withDiagonal);
  table.defineDense("diag_embed", embedDiagonal);
  table.defineDense("diag", diag);
  table.defineDense("diagflat",
                    [](Tensor self, Size offset) { return diag(self.flatten(), offset); });
  table.define("fill_diagonal", fillDiagonal);
  table.define("trace", [](Tensor self) {
    requireRank(self, 2, "the input");
    return call("sum", diagonal(self, 0, 0, 1), Datum());
  });
  for (bool upper : {false, true}) {
    std::string name = upper ? "triu" : "tril";
    table.defineDense(name, [upper](Tensor self, Size offset) {
      requireLeastRank(self, 2);
      return where(triangle(upper, {self.size(-2), self.size(-1)}, offset), self, 0);
    });
    table.defineDense(name + "_indices", [upper](Size rows, Size columns, Size offset,
                                                 Options options) {
      return triangleIndices(upper, rows, columns, offset).to(options.dtype.value_or(DType::I64));
    });
  }
}

} // namespace kiln::ts
