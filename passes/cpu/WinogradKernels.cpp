// Winograd's transforms for 3x3 convolutions. Each is a small matrix, applied to a tile's columns
// and then to its rows, with vectors across channels.

#include "passes/cpu/Schedule.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

using Matrix = SmallVector<SmallVector<double>>;

/// The values at which the polynomials are evaluated, beside infinity. Points this near to 1 lose
/// less accuracy than the integers do.
SmallVector<double> pointsFor(int64_t tile) {
  return tile == 2 ? SmallVector<double>{0, 1, -1} : SmallVector<double>{0, 0.75, -0.75, 1.5, -1.5};
}

/// The coefficients, lowest first, of the product of `x - point` over all points but `skipped`.
SmallVector<double> vanishingAt(ArrayRef<double> points, size_t skipped) {
  SmallVector<double> coefficients(points.size() + 1);
  coefficients[0] = 1;
  for (auto [i, point] : llvm::enumerate(points))
    if (i != skipped)
      for (size_t power : llvm::reverse(llvm::seq(coefficients.size())))
        coefficients[power] = (power ? coefficients[power - 1] : 0) - point * coefficients[power];
  return coefficients;
}

Matrix inputMatrix(int64_t tile) {
  SmallVector<double> points = pointsFor(tile);
  return llvm::map_to_vector(llvm::seq(points.size() + 1),
                             [&](size_t row) { return vanishingAt(points, row); });
}

Matrix filterMatrix(int64_t tile) {
  Matrix matrix;
  for (double point : pointsFor(tile)) {
    double divisor = 1;
    for (double other : pointsFor(tile))
      divisor *= other == point ? 1 : point - other;
    matrix.push_back({1 / divisor, point / divisor, point * point / divisor});
  }
  matrix.push_back({0, 0, 1});
  return matrix;
}

Matrix outputMatrix(int64_t tile) {
  Matrix matrix(tile);
  for (auto [power, row] : llvm::enumerate(matrix)) {
    for (double point : pointsFor(tile))
      row.push_back(std::pow(point, power));
    row.push_back(power + 1 == matrix.size());
  }
  return matrix;
}

/// Points come in pairs of opposite sign, so pairs of rows or of columns agree but for their signs.
/// Summing the even and the odd terms apart, and pairs of terms first, lets CSE share that work.
Number dot(ArrayRef<double> row, ArrayRef<Number> values, bool pairsColumns) {
  std::optional<Number> sums[2];
  double signs[2] = {1, 1};
  for (size_t i = row.size(); i-- > 0;) {
    if (row[i] == 0)
      continue;
    Number term = values[i];
    if (pairsColumns && i > 0 && i % 2 == 0) {
      term = row[i] == row[i - 1] ? values[i - 1] + term : values[i - 1] - term;
      --i;
    }
    size_t side = pairsColumns ? 0 : i % 2;
    if (!sums[side])
      signs[side] = std::copysign(1, row[i]);
    double factor = row[i] * signs[side];
    sums[side] = sums[side] ? term.mulAdd(term.like(factor), *sums[side]) : term * factor;
  }
  auto part = [&](int side) { return signs[side] < 0 ? -*sums[side] : *sums[side]; };
  return sums[0] && sums[1] ? part(0) + part(1) : part(sums[1] ? 1 : 0);
}

using Source = function_ref<Value(int64_t row, int64_t column)>;
using Sink = function_ref<void(int64_t row, int64_t column, Value)>;

/// Gives `matrix * source * matrixᵀ` to `sink`.
void transform(Task &task, const Matrix &matrix, bool pairsColumns, Source source, Sink sink) {
  int64_t inputs = std::ssize(matrix.front());
  SmallVector<SmallVector<Number>> halfway(matrix.size());
  for (int64_t column = 0; column < inputs; ++column) {
    auto values = llvm::map_to_vector(llvm::seq(inputs), [&](int64_t row) {
      return task.arithmetic.number(source(row, column));
    });
    for (auto [sums, row] : llvm::zip_equal(halfway, matrix))
      sums.push_back(dot(row, values, pairsColumns));
  }
  for (int64_t row = 0; row < std::ssize(matrix); ++row)
    for (int64_t column = 0; column < std::ssize(matrix); ++column)
      sink(row, column, dot(matrix[column], halfway[row], pairsColumns));
}

struct Tile {
  Size number, image, top, left;
};

/// `grid` counts the images, and the tiles down and across each.
void forEachTile(Task &task, const Shape &grid, int64_t step, const Size &channels,
                 function_ref<void(const Tile &, const Size &, const Lanes &)> body) {
  task.forEach({product(grid)}, channels * (step + 2) * (step + 2), [&](const Index &number) {
    Index at = delinearize(number[0], grid);
    for (auto [position, extent] : llvm::zip_equal(at, grid))
      position = task.emitter.define(task.emitter.evaluate(position), extent);
    Tile tile{number[0], at[0], at[1] * step, at[2] * step};
    task.emitter.vectorLoop(channels, task.widthFor(channels),
                            [&](auto &&channel, auto &&lanes) { body(tile, channel, lanes); });
  });
}

} // namespace

void emitToWinograd(Task &task, ToWinogradOp op) {
  int64_t step = op.getTile();
  Shape shape = shapeOf(op.getInput());
  Shape grid{shape[0], ceilDiv(shape[1] - 2, step), ceilDiv(shape[2] - 2, step)};
  Matrix matrix = op.getFilter() ? filterMatrix(step) : inputMatrix(step);
  forEachTile(task, grid, step, shape[3], [&](const Tile &tile, auto &&channel, auto &&lanes) {
    Evaluator evaluator(task, lanes);
    transform(
        task, matrix, /*pairsColumns=*/false,
        [&](int64_t y, int64_t x) {
          return evaluator.at(op.getInput(), {tile.image, tile.top + y, tile.left + x, channel});
        },
        [&](int64_t y, int64_t x, Value value) {
          evaluator.storeResult({tile.number, y * (step + 2) + x, channel}, value);
        });
  });
}

void emitFromWinograd(Task &task, FromWinogradOp op) {
  int64_t step = op.getTile();
  Shape shape = shapeOf(op);
  Shape grid{shape[0], ceilDiv(shape[1], step), ceilDiv(shape[2], step)};
  forEachTile(task, grid, step, shape[3], [&](const Tile &tile, auto &&channel, auto &&lanes) {
    Evaluator evaluator(task, lanes);
    transform(
        task, outputMatrix(step), /*pairsColumns=*/true,
        [&](int64_t y, int64_t x) {
          return evaluator.at(op.getInput(), {tile.number, y * (step + 2) + x, channel});
        },
        [&](int64_t y, int64_t x, Value value) {
          task.emitter.when(both(less(tile.top + y, shape[1]), less(tile.left + x, shape[2])), [&] {
            Evaluator(evaluator).storeResult({tile.image, tile.top + y, tile.left + x, channel},
                                             value);
          });
        });
  });
}

} // namespace kiln::cpu
