// torchvision's pooling of regions of interest. A region is cut into bins, and each bin has taps
// along each axis. Tensors are laid out as `[region, bin's y, bin's x, tap's y, tap's x, channel]`.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Vision.h"

#include <cfloat>

namespace kiln::ts {
namespace {

constexpr int64_t kRank = 6;
constexpr std::array<int64_t, 2> kTapDims = {3, 4};

/// Along one axis.
struct Taps {
  /// In range even where the tap does not count.
  Tensor index;
  Tensor counts;
  Tensor weight;
  /// What the bin's sum is divided by.
  Tensor divisor;
};

class Regions {
public:
  /// With `isPositionSensitive`, each bin has channels of its own.
  Regions(const Tensor &input, const Tensor &given, const Scalar &scale, Shape sizes,
          bool isPositionSensitive)
      : input(input), bins(std::move(sizes)), isPositionSensitive(isPositionSensitive) {
    requireFloat(input);
    requireSameDType(input, given);
    requireRank(input, 4, "the input");
    requireRank(given, 2, "the regions");
    require(both(less(0, bins[0]), less(0, bins[1])), "expected at least one bin");
    require(less(0, input.size(2) * input.size(3)), "the input has no pixels");
    if (isPositionSensitive)
      require(equal(mod(input.size(1), product(bins)), 0),
              "{0} channels cannot be shared among {1} bins", {input.size(1), product(bins)});
    boxes = withShape(given, {given.size(0), 5}, "the regions").widen();
    factor = scale.to(boxes.dtype());
  }

  /// Samples between pixels. With no `ratio`, a bin has about one sample for each pixel.
  Taps samples(int64_t axis, const Size &ratio, bool isAligned) const {
    Tensor start = edge(axis, 0) - (isAligned ? 0.5 : 0);
    Tensor length = edge(axis, 1) - (isAligned ? 0.5 : 0) - start;
    Tensor width = (isAligned ? length : maximum(length, 1)) / real(bins[axis]);
    bool isFixed = decide(less(0, ratio));
    Tensor count = isFixed ? real(ratio) : map(Function::Ceil, width);
    // Each sample has two taps.
    Tensor tap = tapNumbers(axis, 2 * (isFixed ? ratio : mostOf(count)));
    Tensor sample = floor(tap / 2), isSecond = gt(tap, sample * 2), last = real(extent(axis) - 1);
    Tensor place = start + binNumbers(axis) * width + (sample + 0.5) * width / count;
    Tensor counts = lt(sample, count) & ge(place, -1) & le(place, last + 1);
    place = where(counts, clamp(place, 0, last), 0);
    Tensor low = floor(place);
    return {where(isSecond, minimum(low + 1, last), low).to(DType::I64), counts,
            where(isSecond, place - low, 1 - (place - low)), count};
  }

  /// Whole pixels.
  Taps pixels(int64_t axis) const {
    auto round = [](const Tensor &x) { return map(Function::Copysign, floor(abs(x) + 0.5), x); };
    Tensor start = round(edge(axis, 0));
    Tensor length = maximum(round(edge(axis, 1)) - start + (isPositionSensitive ? 0 : 1), 1);
    Tensor width = length / real(bins[axis]);
    Tensor limit = real(extent(axis) - (isPositionSensitive ? 1 : 0));
    Tensor first = clamp(floor(binNumbers(axis) * width) + start, 0, limit);
    Tensor end = clamp(map(Function::Ceil, (binNumbers(axis) + 1) * width) + start, 0, limit);
    Tensor place = first + tapNumbers(axis, mostOf(end - first));
    Tensor counts = lt(place, end);
    return {where(counts, place, 0).to(DType::I64), counts, full({}, 1, place.dtype()),
            end - first};
  }

  Tensor read(const Taps &y, const Taps &x) const {
    Tensor image = input.permute({0, 2, 3, 1}), batch = column(0).to(DType::I64);
    if (!isPositionSensitive)
      return readPixels(image, batch, y.index, x.index, {5}).widen();
    Shape parts = {floorDiv(input.size(1), product(bins)), bins[0], bins[1]};
    return readPixels(image.reshape(shapeWith(image, 3, parts)), batch, y.index, x.index, {5, 1, 2})
        .widen();
  }

  Tensor sum(const Taps &y, const Taps &x) const {
    return where(y.counts & x.counts, read(y, x) * (y.weight * x.weight), 0).sum(kTapDims);
  }

  Tensor result(const Tensor &pooled) const {
    return pooled.squeeze(4).squeeze(3).permute({0, 3, 1, 2}).to(input.dtype());
  }

private:
  Tensor column(int64_t index) const { return boxes.at(1, index).along(0, kRank); }
  Tensor edge(int64_t axis, int64_t end) const { return column(2 - axis + 2 * end) * factor; }
  Size extent(int64_t axis) const { return input.size(axis + 2); }
  Tensor real(const Size &size) const { return tensorOf(size, boxes.dtype()); }
  Tensor binNumbers(int64_t axis) const {
    return arange(bins[axis]).to(boxes.dtype()).along(axis + 1, kRank);
  }
  Tensor tapNumbers(int64_t axis, const Size &count) const {
    return arange(count).to(boxes.dtype()).along(kTapDims[axis], kRank);
  }
  static Size mostOf(const Tensor &counts) {
    constexpr double kMostTaps = 1 << 24;
    requireAll(~gt(counts, kMostTaps), "a region is too large");
    return greatestOf(where(gt(counts, 0), counts, 0).to(DType::I64));
  }

  Tensor input, boxes, factor;
  Shape bins;
  bool isPositionSensitive;
};

/// The second result serves only the gradient.
Datum withUnused(const Tensor &result) { return Datum::tuple({result, Datum::Kind::Undefined}); }

} // namespace

void defineRegionPooling(OperatorTable &table) {
  table.defineDense("torchvision::roi_align", [](Tensor input, Tensor boxes, Scalar scale,
                                                 Size rows, Size columns, Size ratio, bool aligns) {
    Regions regions(input, boxes, scale, {rows, columns}, false);
    Taps y = regions.samples(0, ratio, aligns), x = regions.samples(1, ratio, aligns);
    return regions.result(regions.sum(y, x) / maximum(y.divisor * x.divisor, 1));
  });
  table.defineDense("torchvision::ps_roi_align", [](Tensor input, Tensor boxes, Scalar scale,
                                                    Size rows, Size columns, Size ratio) {
    Regions regions(input, boxes, scale, {rows, columns}, true);
    Taps y = regions.samples(0, ratio, true), x = regions.samples(1, ratio, true);
    return withUnused(regions.result(regions.sum(y, x) / (y.divisor * x.divisor)));
  });
  table.defineDense("torchvision::roi_pool", [](Tensor input, Tensor boxes, Scalar scale, Size rows,
                                                Size columns) {
    Regions regions(input, boxes, scale, {rows, columns}, false);
    Taps y = regions.pixels(0), x = regions.pixels(1);
    // NaN never wins.
    Tensor values = regions.read(y, x);
    Tensor greatest = where(y.counts & x.counts & gt(values, -FLT_MAX), values, -FLT_MAX)
                          .reduce(Combiner::Max, kTapDims);
    return withUnused(regions.result(where(gt(y.divisor, 0) & gt(x.divisor, 0), greatest, 0)));
  });
  table.defineDense("torchvision::ps_roi_pool", [](Tensor input, Tensor boxes, Scalar scale,
                                                   Size rows, Size columns) {
    Regions regions(input, boxes, scale, {rows, columns}, true);
    Taps y = regions.pixels(0), x = regions.pixels(1);
    return withUnused(regions.result(regions.sum(y, x) / maximum(y.divisor * x.divisor, 1)));
  });
}

} // namespace kiln::ts
