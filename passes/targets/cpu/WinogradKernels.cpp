// Winograd's transforms for 3x3 convolutions. Each is a small matrix, applied to a tile's columns
// and then to its rows, with vectors across channels.

#include "passes/targets/cpu/KernelKinds.h"
#include "passes/targets/cpu/Shuffles.h"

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
                 function_ref<void(const Tile &)> body) {
  task.forEach({product(grid)}, channels * (step + 2) * (step + 2), [&](const Index &number) {
    Index at = task.emitter.nameEach(delinearize(number[0], grid), grid);
    body({number[0], at[0], at[1] * step, at[2] * step});
  });
}

void emitToWinograd(Task &task) {
  auto op = task.kernel.anchorAs<ToWinogradOp>();
  int64_t step = op.getTile();
  Shape shape = shapeOf(op.getInput());
  Shape grid{shape[0], ceilDiv(shape[1] - 2, step), ceilDiv(shape[2] - 2, step)};
  Matrix matrix = op.getFilter() ? filterMatrix(step) : inputMatrix(step);
  forEachTile(task, grid, step, shape[3], [&](const Tile &tile) {
    task.emitter.vectorLoop(shape[3], task.lanes(), [&](const Size &channel, const Lanes &lanes) {
      ElementEmitter elements(task, lanes);
      transform(
          task, matrix, /*pairsColumns=*/false,
          [&](int64_t y, int64_t x) {
            return elements.at(op.getInput(), {tile.image, tile.top + y, tile.left + x, channel});
          },
          [&](int64_t y, int64_t x, Value value) {
            elements.storeResults({tile.number, y * (step + 2) + x, channel}, value);
          });
    });
  });
}

/// A result's rounding error follows the largest result of its tile. So a tile is computed again,
/// directly, if one pixel's results are not finite or are far larger than another's.
class Untransforming {
public:
  explicit Untransforming(Task &task)
      : task(task), emitter(task.emitter), op(task.kernel.anchorAs<FromWinogradOp>()),
        step(op.getTile()), shape(shapeOf(op)), width(task.lanes()),
        vectorType(Emitter::withLanes(emitter.getF32Type(), width)),
        perPixel(task.allocate(step * step * width * byteWidth(DType::F32))) {}

  void emit() {
    Shape grid{shape[0], ceilDiv(shape[1], step), ceilDiv(shape[2], step)};
    forEachTile(task, grid, step, shape[3], [&](const Tile &tile) {
      clearPixels();
      forEachChannel([&](auto &&channel, auto &&lanes) { untransform(tile, channel, lanes); });
      emitter.when(isSpoiled(tile), [&] {
        forEachChannel([&](auto &&channel, auto &&lanes) { convolve(tile, channel, lanes); });
      });
    });
  }

private:
  /// How many times as large one pixel's results may be as another's, by their norms.
  static constexpr double kWidestRange = 24;

  void forEachChannel(function_ref<void(const Size &, const Lanes &)> body) {
    emitter.vectorLoop(shape[3], width, body);
  }

  Number loadPixel(const Size &pixel) {
    Run run = runFrom(pixel * width, width);
    return task.arithmetic.number(
        task.arithmetic.load(DType::F32, perPixel, run.position, run.lanes));
  }

  void storePixel(const Size &pixel, Value value) {
    Run run = runFrom(pixel * width, width);
    task.arithmetic.store(DType::F32, value, perPixel, run.position, run.lanes);
  }

  void clearPixels() {
    for (int64_t pixel : llvm::seq(step * step))
      storePixel(pixel, emitter.zero(vectorType));
  }

  Size isInImage(const Tile &tile, const Size &y, const Size &x) const {
    return both(less(tile.top + y, shape[1]), less(tile.left + x, shape[2]));
  }

  /// Also adds up the squares of each pixel's results.
  void untransform(const Tile &tile, const Size &channel, const Lanes &lanes) {
    ElementEmitter elements(task, lanes);
    transform(
        task, outputMatrix(step), /*pairsColumns=*/true,
        [&](int64_t y, int64_t x) {
          return elements.at(op.getInput(), {tile.number, y * (step + 2) + x, channel});
        },
        [&](int64_t y, int64_t x, Value value) {
          Number result = task.arithmetic.number(value);
          if (lanes.mask)
            result = task.arithmetic.number(lanes.mask).select(result, result.like(0));
          storePixel(y * step + x, result.mulAdd(result, loadPixel(y * step + x)));
          emitter.when(isInImage(tile, y, x), [&] {
            ElementEmitter(elements).storeResults(
                {tile.image, tile.top + y, tile.left + x, channel}, value);
          });
        });
  }

  /// A pixel beyond the image can spoil the others, but cannot be spoiled.
  Value isSpoiled(const Tile &tile) {
    Arithmetic &arithmetic = task.arithmetic;
    Number squares = arithmetic.number(
        foldEach(emitter,
                 llvm::map_to_vector(llvm::seq(step * step),
                                     [&](int64_t pixel) -> Value { return loadPixel(pixel); }),
                 std::plus<Number>()));
    Size pixel = Emitter::laneNumber(step * step);
    Number counts =
        arithmetic.number(emitter.holds(isInImage(tile, floorDiv(pixel, step), mod(pixel, step))));
    Number least = arithmetic.number(
        foldEach(emitter, {counts.select(squares, squares.like(INFINITY))},
                 [](const Number &a, const Number &b) { return (a < b).select(a, b); }));
    return emitter.any((squares * 0).isNan() | (least * (kWidestRange * kWidestRange) < squares));
  }

  /// Stores each result as the sum of its own products.
  void convolve(const Tile &tile, const Size &channel, const Lanes &lanes) {
    Shape image = shapeOf(op.getImage());
    auto first = [&](const Size &corner, int dim) {
      return corner - floorDiv(shape[dim] + 2 - image[dim], 2);
    };
    clearPixels();
    emitter.loop(image.back(), [&](const Size &source) {
      ElementEmitter elements(task, lanes);
      SmallVector<Number> taps;
      transform(
          task, tapMatrix(step), /*pairsColumns=*/false,
          [&](int64_t y, int64_t x) {
            return elements.at(op.getFilter(), {y * (step + 2) + x, channel, source});
          },
          [&](int64_t, int64_t, Value tap) { taps.push_back(task.arithmetic.number(tap)); });
      forEachPixel(tile, [&](const Size &y, const Size &x) {
        Number sum = loadPixel(y * step + x);
        for (auto [i, tap] : llvm::enumerate(taps)) {
          Index at{tile.image, first(tile.top, 1) + y + i / 3, first(tile.left, 2) + x + i % 3,
                   source};
          sum = task.arithmetic.number(ElementEmitter(task).atOrZero(op.getImage(), at))
                    .mulAdd(tap, sum);
        }
        storePixel(y * step + x, sum);
      });
    });
    forEachPixel(tile, [&](const Size &y, const Size &x) {
      Index index{tile.image, emitter.name(tile.top + y, shape[1]),
                  emitter.name(tile.left + x, shape[2]), channel};
      ElementEmitter(task, lanes).storeResults(index, loadPixel(y * step + x));
    });
  }

  void forEachPixel(const Tile &tile, function_ref<void(const Size &, const Size &)> body) {
    emitter.loop(min(shape[1] - tile.top, step), [&](const Size &y) {
      emitter.loop(min(shape[2] - tile.left, step), [&](const Size &x) { body(y, x); });
    });
  }

  Task &task;
  Emitter &emitter;
  FromWinogradOp op;
  int64_t step;
  Shape shape;
  int64_t width;
  Type vectorType;
  /// A vector for each pixel of a tile.
  Value perPixel;
};

} // namespace

const KernelKind kToWinograd{lastDimensionSchedules, emitToWinograd};
const KernelKind kFromWinograd{lastDimensionSchedules,
                               [](Task &task) { Untransforming(task).emit(); }};

} // namespace kiln::cpu
