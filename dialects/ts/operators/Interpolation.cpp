// Resizing images, one dimension at a time.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"
#include "dialects/ts/operators/Spatial.h"

#include <numeric>

namespace kiln::ts {
namespace {

enum class Mode : uint8_t {
  Nearest,
  NearestExact,
  Linear,
  Cubic,
  SmoothLinear,
  SmoothCubic,
  SmoothLanczos,
};

/// One dimension of a resize. Coordinates are rounded as PyTorch rounds them, in `dtype`.
struct Axis {
  int64_t dim;
  Size from;
  Size to;
  std::optional<double> factor;
  bool alignsCorners;
  DType dtype;

  /// Whether PyTorch leaves it alone if its size stays, whatever the factor is.
  bool isLazy;

  Tensor isLeftAlone() const { return tensorOf(isLazy ? equal(from, to) : 0, DType::Bool); }
  /// How many input elements one output element spans.
  Tensor scale() const {
    Tensor span =
        factor > 0 ? full({}, 1 / *factor, dtype) : tensorOf(from, dtype) / tensorOf(to, dtype);
    if (alignsCorners)
      span = tensorOf(select(less(1, to), from - 1, 0), dtype) / tensorOf(max(to - 1, 1), dtype);
    return isLazy ? where(isLeftAlone(), 1, span) : span;
  }
  Tensor indices() const { return arange(to).to(dtype); }
  /// Where each output element lies among the input's.
  Tensor coordinates() const {
    return alignsCorners ? scale() * indices() : scale() * (indices() + 0.5) - 0.5;
  }
  Tensor read(const Tensor &x, const Tensor &whole) const {
    return x.take(dim, clamp(whole.to(DType::I64), 0, tensorOf(from - 1)));
  }
};

/// PyTorch's kernel for small images ignores the factor where the size stays or doubles.
Tensor nearest(const Tensor &x, const Axis &axis, const Size &isSmallImage) {
  Size isSimple =
      both(isSmallImage, either(equal(axis.to, axis.from), equal(axis.to, 2 * axis.from)));
  Tensor simple = tensorOf(axis.from, axis.dtype) / tensorOf(axis.to, axis.dtype);
  Tensor scale = where(tensorOf(isSimple, DType::Bool), simple, axis.scale());
  return axis.read(x, scale * axis.indices());
}

Tensor interpolateLinearly(const Tensor &x, const Axis &axis) {
  if (axis.to == axis.from)
    return x;
  Tensor position = where(tensorOf(equal(axis.to, axis.from), DType::Bool), axis.indices(),
                          maximum(axis.coordinates(), 0));
  Tensor left = minimum(floor(position), tensorOf(axis.from - 1, axis.dtype));
  Tensor share = minimum(position - left, 1).along(axis.dim, x.rank());
  return axis.read(x, left) * (1 - share) + axis.read(x, left + 1) * share;
}

Tensor interpolateCubically(const Tensor &x, const Axis &axis) {
  Tensor position = axis.coordinates();
  Tensor left = minimum(floor(position), tensorOf(axis.from - 1, axis.dtype));
  Tensor share = minimum(position - left, 1);
  auto term = [&](int offset) {
    return axis.read(x, left + offset) * cubicWeight(abs(share - offset)).along(axis.dim, x.rank());
  };
  return term(-1) + term(0) + term(1) + term(2);
}

/// For each output element, the input elements that it is made of: `[output, tap]`.
struct Filter {
  Tensor positions, weights, counts;
};

/// Stretches over all the elements that an output spans, which avoids aliasing.
Filter smoothFilter(const Axis &axis, Mode mode) {
  int64_t radius = mode == Mode::SmoothLinear ? 1 : mode == Mode::SmoothCubic ? 2 : 3;
  Size width = max(ceilDiv(2 * radius * axis.from, max(axis.to - (axis.alignsCorners ? 1 : 0), 1)),
                   2 * radius);
  if (axis.factor > 0 && !axis.alignsCorners)
    width = static_cast<int64_t>(std::ceil(2 * radius * std::max(1 / *axis.factor, 1.0)));
  Tensor stretch = maximum(axis.scale(), 1);
  Tensor center = (axis.scale() * (axis.indices() + 0.5)).unsqueeze(1);
  Tensor positions =
      maximum(floor(center - stretch * radius + 0.5), 0) + arange(width + 1).to(axis.dtype);
  Tensor distance = abs(positions - center + 0.5) / stretch;
  Tensor weights = mode == Mode::SmoothLinear ? 1 - distance
                   : mode == Mode::SmoothCubic
                       ? cubicWeight(distance, -0.5)
                       : call("sinc", distance) * call("sinc", distance / 3);
  Tensor reach = where(axis.isLeftAlone(), 0.5, full({}, radius, axis.dtype));
  Tensor counts = lt(distance, reach) & lt(positions, tensorOf(axis.from, axis.dtype));
  weights = where(counts, weights, 0);
  Tensor total = weights.sum({1});
  return {positions, weights / where(eq(total, 0), 1, total), counts};
}

/// The weights of the taps beyond an edge add up on the last of those that read the edge.
Filter plainFilter(const Axis &axis, Mode mode) {
  int64_t radius = mode == Mode::Linear ? 1 : 2;
  Tensor last = tensorOf(axis.from - 1, axis.dtype);
  Tensor place = mode == Mode::Linear ? maximum(axis.coordinates(), 0) : axis.coordinates();
  Tensor left = minimum(floor(place), last), share = minimum(place - left, 1);
  Tensors positions, sums, counts;
  for (int64_t offset = 1 - radius; offset <= radius; ++offset) {
    Tensor position = clamp(left + offset, 0, last), distance = abs(share - offset);
    Tensor sum = mode == Mode::Linear ? 1 - distance : cubicWeight(distance);
    if (!positions.empty()) {
      counts.back() = ne(position, positions.back());
      sum = sum + where(counts.back(), 0, sums.back());
    }
    positions.push_back(position);
    sums.push_back(sum);
    counts.push_back(full({axis.to}, 1, DType::Bool));
  }
  return {stack(positions, 1), stack(sums, 1), stack(counts, 1)};
}

/// Sums the taps in the dtype of the weights. Whole rows are read at a time, for which the last
/// dimension trades places with the one before it.
Tensor applyFilter(const Tensor &x, Axis axis, const Filter &filter,
                   llvm::function_ref<Tensor(const Tensor &)> finish) {
  if (axis.dim == x.rank() - 1) {
    --axis.dim;
    return applyFilter(x.transpose(), axis, filter, finish).transpose();
  }
  Tensor taps = axis.read(x, filter.positions).to(filter.weights.dtype());
  Tensor weights = where(filter.counts, filter.weights, 0).unsqueeze(2);
  Tensor terms = taps * weights;
  if (isFloat(x.dtype()))
    terms = where(filter.counts.unsqueeze(2), terms, 0);
  return finish(terms.sum({axis.dim + 1})).squeeze(axis.dim + 1);
}

/// PyTorch scales the weights until they fill 16 bits, and rounds to bytes after each dimension.
Tensor resizeBytes(const Tensor &x, const Axis &axis, Filter filter) {
  constexpr int kMostBits = 22, kLimit = 1 << 15;
  Tensor units = call("exp2", arange(kMostBits + 1).to(DType::F64));
  Tensor greatest = filter.weights.reduce(Combiner::Max, {0, 1}, /*keepDims=*/false);
  Tensor unit = where(lt(floor(0.5 + greatest * units), kLimit), units, 1)
                    .reduce(Combiner::Max, {0}, /*keepDims=*/false);
  Tensor scaled = filter.weights * unit;
  filter.weights =
      (scaled + map(Function::Copysign, full({}, 0.5, DType::F64), scaled)).to(DType::I32);
  Tensor bits = map(Function::Round, call("log2", unit)).to(DType::I32);
  return applyFilter(x, axis, filter, [&](const Tensor &sums) {
    Tensor whole = map(Function::Shr, sums + (unit / 2).to(DType::I32), bits);
    return clamp(whole, 0, UINT8_MAX).to(DType::U8);
  });
}

Tensor resize(Mode mode, const Tensor &input, const Shape &sizes,
              const std::vector<std::optional<double>> &factors, bool alignsCorners) {
  constexpr int64_t kLargestSmallImage = 128;
  requireRank(input, std::ssize(sizes) + 2, "the input");
  bool copies = mode == Mode::Nearest || mode == Mode::NearestExact;
  bool isBytes = input.dtype() == DType::U8;
  if (!isBytes || (!copies && sizes.size() != 2))
    requireFloat(input);
  Size isSmallImage = sizes.size() == 2 ? lessOrEqual(sizes[0] + sizes[1], kLargestSmallImage) : 0;
  Tensor x = copies ? input : input.widen();
  bool isExact = x.dtype() == DType::F64 || (isBytes && !copies);
  Ints order = dimRange(0, std::ssize(sizes));
  // Smoothing mostly shrinks, and the pass along rows, which is dearer, then has fewer.
  if (mode < Mode::SmoothLinear || isBytes)
    std::ranges::reverse(order);
  for (int64_t i : order) {
    Axis axis{i + 2,
              input.size(i + 2),
              sizes[i],
              factors[i],
              alignsCorners,
              isExact ? DType::F64 : DType::F32,
              isBytes ? !copies : mode >= Mode::SmoothLinear};
    require(both(less(0, axis.from), less(0, axis.to)), "cannot resize {0} elements to {1}",
            {axis.from, axis.to});
    if (mode == Mode::Nearest) {
      x = nearest(x, axis, isSmallImage);
    } else if (mode == Mode::NearestExact) {
      x = axis.read(x, maximum(axis.coordinates(), 0) + 0.5);
    } else if (!isBytes && mode < Mode::SmoothLinear) {
      x = mode == Mode::Linear ? interpolateLinearly(x, axis) : interpolateCubically(x, axis);
    } else if (axis.to != axis.from) {
      Filter filter =
          mode < Mode::SmoothLinear ? plainFilter(axis, mode) : smoothFilter(axis, mode);
      x = isBytes ? resizeBytes(x, axis, filter) : applyFilter(x, axis, filter, std::identity());
    }
  }
  return x.to(input.dtype());
}

/// `int(size * factor)`, as an expression where the product is exact.
Size scaledSize(const Size &size, double factor) {
  constexpr int64_t kUnit = 1024;
  double units = factor * kUnit;
  if (units != std::floor(units) || units < 0 || units > kUnit * kUnit)
    return python::multiply(Scalar::integer(size), Scalar::real(factor)).toInt();
  int64_t common = std::gcd(static_cast<int64_t>(units), kUnit);
  return floorDiv(size * (static_cast<int64_t>(units) / common), kUnit / common);
}

/// The factors follow `align_corners`, which the nearest modes do not have. They come one by one,
/// or in the `vec` overload as a list that stands in for the sizes.
void defineResize(OperatorTable &table, const std::string &name, int64_t dims, Mode mode) {
  table.defineDense(name + "{,.vec}", [=](Tensor input, std::optional<Shape> sizes, Rest rest) {
    llvm::ArrayRef<Datum> options = rest;
    bool alignsCorners =
        mode >= Mode::Linear && !options.empty() && as<bool>(options.consume_front());
    std::vector<std::optional<double>> factors;
    for (const Datum &option : options)
      llvm::append_range(factors, as<Datum>(option).is(Datum::Kind::List)
                                      ? as<std::vector<std::optional<double>>>(option)
                                      : std::vector{as<std::optional<double>>(option)});
    requireRank(input, dims + 2, "the input");
    if (!sizes) {
      if (std::ssize(factors) != dims || !factors[0])
        reject("expected {0} output sizes, or as many scale factors", {dims});
      sizes.emplace();
      for (int64_t i : llvm::seq(dims))
        sizes->push_back(scaledSize(input.size(i + 2), factors[i].value_or(0)));
    }
    factors.resize(sizes->size());
    return resize(mode, input, *sizes, factors, alignsCorners);
  });
}

} // namespace

void defineInterpolation(OperatorTable &table) {
  for (int64_t dims : {1, 2, 3}) {
    std::string suffix = std::to_string(dims) + "d";
    std::string linear = std::array{"linear", "bilinear", "trilinear"}[dims - 1];
    defineResize(table, "upsample_nearest" + suffix, dims, Mode::Nearest);
    defineResize(table, "_upsample_nearest_exact" + suffix, dims, Mode::NearestExact);
    defineResize(table, "upsample_" + linear + suffix, dims, Mode::Linear);
  }
  defineResize(table, "upsample_bicubic2d", 2, Mode::Cubic);
  defineResize(table, "_upsample_bilinear2d_aa", 2, Mode::SmoothLinear);
  defineResize(table, "_upsample_bicubic2d_aa", 2, Mode::SmoothCubic);
  defineResize(table, "_upsample_lanczos2d_aa", 2, Mode::SmoothLanczos);
}

} // namespace kiln::ts
