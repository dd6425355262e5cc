// Sampling images at the points of a grid.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"
#include "dialects/ts/operators/Spatial.h"

namespace kiln::ts {
namespace {

/// In the order of PyTorch's numbers for them.
enum class Sampling : uint8_t { Linear, Nearest, Cubic };
enum class Outside : uint8_t { Zeros, Border, Reflection };

/// One element that each point reads, and its weight.
struct Tap {
  Tensor index;
  Tensor weight;
  Tensor isInside;
};

struct Sampler {
  Sampling sampling;
  Outside outside;
  bool alignsCorners;

  /// Brings a coordinate in pixels back into `extent` pixels, unless the outside is zero.
  Tensor confine(Tensor x, const Tensor &extent) const {
    if (outside == Outside::Reflection) {
      double margin = alignsCorners ? 0 : 0.5;
      Tensor period = 2 * (extent - (alignsCorners ? 1 : 0));
      Tensor phase = abs(x + margin) % period;
      x = where(eq(period, 0), 0, minimum(phase, period - phase) - margin);
    }
    return outside == Outside::Zeros ? x : minimum(where(gt(x, 0), x, 0), extent - 1);
  }

  /// The taps along one dimension, for coordinates from -1 to 1.
  std::vector<Tap> tapsOf(const Tensor &coordinates, const Size &size) const {
    Tensor extent = tensorOf(size, coordinates.dtype());
    Tensor x = alignsCorners ? (coordinates + 1) * ((extent - 1) / 2)
                             : (coordinates + 1) * (extent / 2) - 0.5;
    auto tap = [&](const Tensor &whole, const Tensor &weight) {
      Tensor isInside = ge(whole, 0) & lt(whole, extent);
      return Tap{where(isInside, whole, 0).to(DType::I64), weight, isInside};
    };
    if (sampling == Sampling::Cubic) {
      std::vector<Tap> taps;
      for (int offset : {-1, 0, 1, 2})
        taps.push_back(
            tap(confine(floor(x) + offset, extent), cubicWeight(abs(x - floor(x) - offset))));
      return taps;
    }
    x = confine(x, extent);
    if (sampling == Sampling::Nearest)
      return {tap(map(Function::Round, x), full({}, 1, x.dtype()))};
    Tensor left = floor(x);
    return {tap(left, 1 - (x - left)), tap(left + 1, x - left)};
  }
};

Tensor sampleGrid(const Tensor &input, const Tensor &grid, int64_t sampling, int64_t outside,
                  bool alignsCorners) {
  int64_t dims = input.rank() - 2;
  if (dims < 2 || dims > 3 || sampling < 0 || sampling > (dims == 2 ? 2 : 1) || outside < 0 ||
      outside > 2)
    reject("expected 4 or 5 dimensions, and modes that suit them");
  requireFloat(input);
  requireSameDType(input, grid);
  requireRank(grid, input.rank(), "the grid");
  Shape space(llvm::ArrayRef(grid.shape()).slice(1, dims));
  Tensor points =
      withShape(grid.flatten(1, dims), {input.size(0), product(space), dims}, "the grid")
          .widen()
          .unsqueeze(1);
  Sampler sampler{static_cast<Sampling>(sampling), static_cast<Outside>(outside), alignsCorners};

  std::vector<Tap> taps = {{tensorOf(0), full({}, 1, points.dtype()), tensorOf(1, DType::Bool)}};
  for (int64_t i : llvm::seq(dims)) {
    Size size = input.size(i + 2);
    require(less(0, size), "cannot sample a dimension that has no elements");
    std::vector<Tap> outer = std::exchange(taps, {});
    for (const Tap &b : sampler.tapsOf(points.at(-1, dims - 1 - i), size))
      for (const Tap &a : outer)
        taps.push_back(
            {a.index * tensorOf(size) + b.index, a.weight * b.weight, a.isInside & b.isInside});
  }
  Tensor pixels = input.flatten(2);
  Tensor sum = full({}, 0, points.dtype());
  for (const Tap &tap : taps) {
    Tensor values = takeAlong(pixels, 2, tap.index.expand(shapeWith(pixels, 2, {product(space)})));
    sum = sum + where(tap.isInside, values.widen(), 0) * tap.weight;
  }
  return sum.reshape(shapeWith(pixels, 2, space)).to(input.dtype());
}

Tensor affineGrid(const Tensor &theta, const Shape &sizes, bool alignsCorners) {
  requireFloat(theta);
  int64_t dims = std::ssize(sizes) - 2;
  if (dims < 2 || dims > 3)
    reject("expected 4 or 5 sizes, not {0}", {sizes.size()});
  Tensor matrices = withShape(theta, {sizes[0], dims, dims + 1}, "theta").widen();
  Shape spaced(dims + 2, 1);
  spaced.front() = sizes[0];
  spaced.back() = dims;
  Tensor grid = matrices.at(2, dims).reshape(spaced);
  for (int64_t i : llvm::seq(dims)) {
    Size size = checkedShape(sizes)[i + 2];
    Tensor steps = (arange(size) * 2 - tensorOf(size - 1)).to(grid.dtype()) /
                   tensorOf(alignsCorners ? max(size - 1, 1) : size, grid.dtype());
    grid = grid + steps.along(i + 1, dims + 2) * matrices.at(2, dims - 1 - i).reshape(spaced);
  }
  return grid.to(theta.dtype());
}

} // namespace

void defineGridSampling(OperatorTable &table) {
  table.defineDense("grid_sampler{,_2d,_3d}", sampleGrid);
  table.defineDense("affine_grid_generator", affineGrid);
}

} // namespace kiln::ts
