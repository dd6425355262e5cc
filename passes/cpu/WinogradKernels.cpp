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

/// Undoes `filterMatrix`. The rows of 0 and infinity hold the outer taps, and those of a point and
/// its opposite differ only in the middle one.
Matrix tapMatrix(int64_t tile) {
  Matrix filter = filterMatrix(tile);
  Matrix matrix(3, SmallVector<double>(filter.size()));
  matrix[0][0] = 1 / filter[0][0];
  matrix[1][1] = 0.5 / filter[1][1];
  matrix[1][2] = 0.5 / filter[2][1];
  matrix[2].back() = 1;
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
    Index at = task.emitter.nameEach(delinearize(number[0], grid), grid);
    Tile tile{number[0], at[0], at[1] * step, at[2] * step};
    task.emitter.vectorLoop(channels, task.widthFor(channels),
                            [&](auto &&channel, auto &&lanes) { body(tile, channel, lanes); });
  });
}

/// Element `index` of the convolution, as the sum of its own products.
Value convolveDirectly(Task &task, FromWinogradOp op, const Index &index, const Lanes &lanes) {
  Value image = op.getSources()[0];
  Value panels = op.getSources()[1];
  int64_t step = op.getTile();
  Size width = shapeOf(panels).back();
  auto first = [&](int dim) {
    Size padding = floorDiv(shapeOf(op)[dim] + 2 - shapeOf(image)[dim], 2);
    return index[dim] - padding;
  };
  Emitter &emitter = task.emitter;
  Value zero = emitter.zero(Emitter::withLanes(emitter.getF32Type(), lanes.width));
  return emitter.loop(shapeOf(image).back(), zero, [&](const Size &channel, ValueRange carried) {
    Evaluator evaluator(task, lanes);
    Number sum = task.arithmetic.number(carried[0]);
    transform(
        task, tapMatrix(step), /*pairsColumns=*/false,
        [&](int64_t y, int64_t x) {
          return evaluator.at(panels, {y * (step + 2) + x, floorDiv(index[3], width), channel,
                                       mod(index[3], width)});
        },
        [&](int64_t y, int64_t x, Value tap) {
          Value pixel = evaluator.atOrZero(image, {index[0], first(1) + y, first(2) + x, channel});
          sum = task.arithmetic.number(pixel).mulAdd(task.arithmetic.number(tap), sum);
        });
    return Emitter::Values{sum};
  })[0];
}

/// Stores a tile's results again, directly computed, unless `witness` is finite.
void mendTile(Task &task, FromWinogradOp op, const Tile &tile, const Size &channel,
              const Lanes &lanes, const Number &witness) {
  Emitter &emitter = task.emitter;
  Shape shape = shapeOf(op);
  auto forEachLine = [&](const Size &first, int dim, function_ref<void(const Size &)> body) {
    emitter.loop(min(shape[dim] - first, op.getTile()),
                 [&](const Size &i) { body(emitter.name(first + i, shape[dim])); });
  };
  emitter.when(emitter.any(emitter.masked((witness * 0).isNan(), lanes)), [&] {
    forEachLine(tile.top, 1, [&](const Size &y) {
      forEachLine(tile.left, 2, [&](const Size &x) {
        Index index{tile.image, y, x, channel};
        Evaluator(task, lanes).storeResult(index, convolveDirectly(task, op, index, lanes));
      });
    });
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
    // Each product has a part in at least one corner of the tile.
    std::optional<Number> corners;
    transform(
        task, outputMatrix(step), /*pairsColumns=*/true,
        [&](int64_t y, int64_t x) {
          return evaluator.at(op.getInput(), {tile.number, y * (step + 2) + x, channel});
        },
        [&](int64_t y, int64_t x, Value value) {
          if (y % (step - 1) == 0 && x % (step - 1) == 0)
            corners =
                corners ? *corners + task.arithmetic.number(value) : task.arithmetic.number(value);
          task.emitter.when(both(less(tile.top + y, shape[1]), less(tile.left + x, shape[2])), [&] {
            Evaluator(evaluator).storeResult({tile.image, tile.top + y, tile.left + x, channel},
                                             value);
          });
        });
    if (!op.getSources().empty())
      mendTile(task, op, tile, channel, lanes, *corners);
  });
}

} // namespace kiln::cpu
