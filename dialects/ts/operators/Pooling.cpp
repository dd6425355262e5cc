// Max and average pooling, as reductions of windows.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"
#include "dialects/ts/operators/Spatial.h"

namespace kiln::ts {
namespace {

/// How windows move along one dimension.
struct Sweep {
  int64_t dim;
  Size width;
  Size stride;
  int64_t padding;
  int64_t dilation;
  Size count;
};

Shape sizePerDimension(Shape sizes, int64_t dims, llvm::StringRef option) {
  if (sizes.size() == 1)
    sizes.assign(dims, Size(sizes[0]));
  if (std::ssize(sizes) != dims)
    reject(option + " needs {0} values, not {1}", {dims, sizes.size()});
  for (const Size &size : sizes)
    require(less(0, size), option + " must be at least 1");
  return sizes;
}

std::vector<Sweep> sweepsOf(const Tensor &input, int64_t dims, Shape kernel, Shape strides,
                            Ints padding, Ints dilations, bool ceilMode) {
  isBatched(input, dims);
  kernel = sizePerDimension(kernel, dims, "kernel_size");
  strides = strides.empty() ? kernel : sizePerDimension(strides, dims, "stride");
  padding = perDimension(padding, dims, 0, "padding");
  dilations = perDimension(dilations, dims, 1, "dilation");
  std::vector<Sweep> sweeps;
  for (int64_t i : llvm::seq(dims)) {
    Sweep sweep{input.rank() - dims + i, kernel[i], strides[i], padding[i], dilations[i]};
    require(lessOrEqual(2 * sweep.padding, sweep.width),
            "a kernel of {0} cannot have a padding of {1}", {sweep.width, sweep.padding});
    Size extent = input.size(sweep.dim);
    Size slack = extent + 2 * sweep.padding - (sweep.width - 1) * sweep.dilation - 1;
    sweep.count = (ceilMode ? ceilDiv(slack, sweep.stride) : floorDiv(slack, sweep.stride)) + 1;
    // No window starts in the trailing padding.
    if (ceilMode)
      sweep.count = min(sweep.count, ceilDiv(extent + sweep.padding, sweep.stride));
    require(less(0, sweep.count), "an input of {0} is too small for its window", {extent});
    sweeps.push_back(sweep);
  }
  return sweeps;
}

/// The elements of each window, as new last dimensions.
Tensor windowsOf(const Tensor &input, llvm::ArrayRef<Sweep> sweeps, const Tensor &fill) {
  Shape before(input.rank(), 0);
  Shape after(input.rank(), 0);
  for (const Sweep &sweep : sweeps) {
    Size reach = (sweep.count - 1) * sweep.stride + (sweep.width - 1) * sweep.dilation + 1;
    before[sweep.dim] = sweep.padding;
    after[sweep.dim] = max(reach - sweep.padding - input.size(sweep.dim), sweep.padding);
  }
  Tensor windows = graph().pad(input, before, after, fill);
  for (const Sweep &sweep : sweeps) {
    // A window's stride is fixed. One that is not picks among the windows at every place.
    std::optional<int64_t> stride = sweep.stride.constant();
    Size count = stride ? sweep.count : (sweep.count - 1) * sweep.stride + 1;
    windows =
        graph().window(windows, sweep.dim, count, sweep.width, stride.value_or(1), sweep.dilation);
    if (!stride)
      windows = windows.slice(sweep.dim, 0, sweep.count, sweep.stride);
  }
  return windows;
}

/// Each element's row-major index within the last `dims` dimensions. The others have size 1.
Tensor spatialIndices(const Tensor &input, int64_t dims) {
  Shape shape = input.shape();
  std::fill(shape.begin(), shape.end() - dims, 1);
  return arange(product(shape)).reshape(shape);
}

/// The greatest value of each window, and the index of the first one that has it, or of the last
/// NaN. A window is the last `dims` dimensions.
TensorPair maximumAndIndex(const Tensor &windows, const Tensor &indices, int64_t dims) {
  Ints taps = dimRange(windows.rank() - dims, windows.rank());
  Tensor best = windows.reduce(Combiner::Max, taps);
  Tensor last = indices.reduce(Combiner::Max, taps);
  Tensor keys = where(isNan(windows), ~indices, where(eq(windows, best), indices, last));
  Tensor least = keys.reduce(Combiner::Min, taps, false);
  return {best.reshape(least.shape()), where(lt(least, 0), ~least, least)};
}

TensorPair maxPool(int64_t dims, const Tensor &input, llvm::ArrayRef<Sweep> sweeps) {
  requireNotBool(input);
  return maximumAndIndex(
      windowsOf(input, sweeps, lowest(input.dtype())),
      windowsOf(spatialIndices(input, dims), sweeps, tensorOf(product(input.shape()))), dims);
}

Tensor unpool(int64_t dims, const Tensor &input, const Tensor &indices, const Shape &sizes) {
  isBatched(input, dims);
  if (std::ssize(sizes) != dims || indices.dtype() != DType::I64)
    reject("expected {0} output sizes, and i64 indices", {dims});
  Tensor values = input.flatten(-dims);
  Tensor places = withShape(indices, input.shape(), "the indices").flatten(-dims);
  Tensor zeros = full(shapeWith(values, -1, {product(checkedShape(sizes))}), 0, input.dtype());
  return putAlong(zeros, -1, places, values).reshape(shapeWith(values, -1, sizes));
}

/// How many elements each window averages.
Tensor windowSizes(const Tensor &input, llvm::ArrayRef<Sweep> sweeps, bool countsPadding,
                   bool ceilMode) {
  Tensor sizes = tensorOf(1);
  Size uniform = 1;
  bool isUniform = true;
  for (const Sweep &sweep : sweeps) {
    uniform *= sweep.width;
    isUniform &= !ceilMode && (countsPadding || sweep.padding == 0);
    int64_t margin = countsPadding ? sweep.padding : 0;
    Tensor start = arange(sweep.count) * tensorOf(sweep.stride) - tensorOf(sweep.padding);
    Tensor end = minimum(start + tensorOf(sweep.width), tensorOf(input.size(sweep.dim) + margin));
    sizes = sizes.unsqueeze(-1) * (end - maximum(start, tensorOf(-margin)));
  }
  return isUniform ? tensorOf(uniform) : sizes;
}

Tensor averagePool(int64_t dims, const Tensor &input, const Shape &kernel, const Shape &strides,
                   const Ints &padding, bool ceilMode, bool countsPadding,
                   std::optional<int64_t> divisor) {
  if (divisor == 0)
    reject("the divisor must not be zero");
  if (input.dtype() != DType::I64)
    requireFloat(input);
  std::vector<Sweep> sweeps = sweepsOf(input, dims, kernel, strides, padding, {1}, ceilMode);
  Tensor x = input.widen();
  Tensor sizes = divisor ? tensorOf(*divisor) : windowSizes(x, sweeps, countsPadding, ceilMode);
  Tensor sums = windowsOf(x, sweeps, full({}, 0, x.dtype())).sum(dimRange(-dims, 0), false);
  return (sums / sizes.to(x.dtype())).to(input.dtype());
}

/// `count` windows that cover `extent` elements. Each has as many positions as the widest.
struct Cover {
  /// `[count, width]`. A narrower window repeats its last position.
  Tensor positions;
  Tensor isRepeated;
};

Cover coverOf(const Size &extent, const Size &count) {
  require(less(0, extent), "cannot pool a dimension that has no elements");
  Tensor scaled = arange(count).unsqueeze(1) * tensorOf(extent);
  Tensor start = scaled / tensorOf(count);
  Tensor last = (scaled + tensorOf(extent - 1)) / tensorOf(count);
  Size width = divideExactly(extent, count).value_or(ceilDiv(extent, max(count, 1)) + 1);
  Tensor positions = start + arange(width);
  return {minimum(positions, last), gt(positions, last)};
}

/// Averages one dimension down, or up, to `count` elements.
Tensor adaptDimension(const Tensor &x, int64_t dim, const Size &count) {
  Size extent = x.size(dim);
  if (std::optional<Size> width = divideExactly(extent, count); width && count != 0) {
    require(less(0, extent), "cannot pool a dimension that has no elements");
    return x.reshape(shapeWith(x, dim, {count, *width})).mean({dim + 1}, /*keepDims=*/false);
  }
  Cover cover = coverOf(extent, count);
  Tensor windows = where(cover.isRepeated, 0, x.moveDim(dim, -1).take(-1, cover.positions));
  Tensor sizes = (~cover.isRepeated).to(x.dtype()).sum({-1}, false);
  return (windows.sum({-1}, false) / sizes).moveDim(-1, dim);
}

Shape adaptiveCounts(int64_t dims, const Tensor &input, Shape counts) {
  requireFloat(input);
  if (counts.size() == 1)
    counts.assign(dims, Size(counts[0]));
  if (std::ssize(counts) != dims || input.rank() < dims)
    reject("expected {0} output sizes, and as many dimensions", {dims});
  return checkedShape(counts);
}

Tensor adaptiveAveragePool(int64_t dims, const Tensor &input, const Shape &given) {
  Shape counts = adaptiveCounts(dims, input, given);
  Ints spatial = dimRange(input.rank() - dims, input.rank());
  Tensor x = input.widen();
  if (product(counts) == 1)
    return x.mean(spatial).to(input.dtype());
  for (auto [dim, count] : llvm::zip_equal(spatial, counts))
    x = adaptDimension(x, dim, count);
  return x.to(input.dtype());
}

TensorPair adaptiveMaxPool(int64_t dims, const Tensor &input, const Shape &given) {
  isBatched(input, dims);
  Tensor windows = input;
  Tensor indices = spatialIndices(input, dims);
  int64_t dim = input.rank() - dims;
  for (const Size &count : adaptiveCounts(dims, input, given)) {
    Size extent = input.size(dim);
    Tensor positions = coverOf(extent, count).positions;
    for (Tensor *x : {&windows, &indices})
      *x = (count == 1 ? x->unsqueeze(dim) : x->take(dim, positions)).moveDim(dim + 1, -1);
    ++dim;
  }
  return maximumAndIndex(windows, indices, dims);
}

/// `[planes..., count]`: where windows start that are spread over `slack + 1` places, shifted by a
/// sample in 0..1 for each plane.
Tensor fractionalStarts(const Tensor &samples, const Size &slack, const Size &count) {
  DType dtype = samples.dtype();
  Tensor stride = tensorOf(slack, dtype) / tensorOf(max(count - 1, 1), dtype);
  Tensor index = arange(count);
  Tensor starts =
      ((index.to(dtype) + samples) * stride).to(DType::I64) - (samples * stride).to(DType::I64);
  return where(eq(index, tensorOf(count - 1)), tensorOf(slack), starts);
}

TensorPair fractionalMaxPool(int64_t dims, const Tensor &input, Shape kernel, Shape counts,
                             const Tensor &given) {
  requireFloat(input);
  requireSameDType(input, given);
  requireRank(given, 3, "the samples");
  kernel = sizePerDimension(kernel, dims, "kernel_size");
  counts = sizePerDimension(counts, dims, "output_size");
  bool batched = isBatched(input, dims);
  Tensor x = batched ? input : input.unsqueeze(0);
  require(lessOrEqual(x.size(0), given.size(0)), "there are too few samples for the batch");
  Tensor samples =
      withShape(given.slice(0, 0, x.size(0)), {x.size(0), x.size(1), dims}, "the samples");
  Tensor indices = tensorOf(0);
  for (int64_t i : llvm::seq(dims)) {
    Size extent = x.size(2 + i);
    Size slack = extent - kernel[i];
    require(lessOrEqual(counts[i] - 1, slack), "an input of {0} is too small for its windows",
            {extent});
    // In two dimensions, the width has the first sample.
    Tensor starts = fractionalStarts(samples.slice(2, dims == 2 ? 1 - i : i, 1), slack, counts[i]);
    Shape shape(2 + 2 * dims, 1);
    llvm::copy(llvm::ArrayRef(x.shape()).take_front(2), shape.begin());
    shape[2 + i] = counts[i];
    indices = indices * tensorOf(extent) + starts.reshape(shape) +
              arange(kernel[i]).along(2 + dims + i, 2 + 2 * dims);
  }
  Tensor windows = takeAlong(x.flatten(2), 2, indices.flatten(2)).reshape(indices.shape());
  auto [values, places] = maximumAndIndex(windows, indices, dims);
  return batched ? TensorPair(values, places) : TensorPair(values.squeeze(0), places.squeeze(0));
}

} // namespace

void definePooling(OperatorTable &table) {
  for (int64_t dims : {1, 2, 3}) {
    std::string pool = "pool" + std::to_string(dims) + "d";
    for (bool withIndices : {false, true})
      table.defineDense("max_" + pool + (withIndices ? "_with_indices" : ""),
                        [=](Tensor input, Shape kernel, Shape strides, Ints padding, Ints dilations,
                            bool ceilMode) {
                          TensorPair results = maxPool(
                              dims, input,
                              sweepsOf(input, dims, kernel, strides, padding, dilations, ceilMode));
                          return withIndices ? toDatum(results) : toDatum(results.first);
                        });
    table.defineDense("avg_" + pool, [=](Tensor input, Shape kernel, Shape strides, Ints padding,
                                         bool ceilMode, bool countsPadding, Rest divisor) {
      return averagePool(dims, input, kernel, strides, padding, ceilMode, countsPadding,
                         divisor.empty() ? std::nullopt : as<std::optional<int64_t>>(divisor[0]));
    });
    table.defineDense(
        (dims == 1 ? "adaptive_avg_" : "{,_}adaptive_avg_") + pool,
        [=](Tensor input, Shape counts) { return adaptiveAveragePool(dims, input, counts); });
    table.defineDense("adaptive_max_" + pool, [=](Tensor input, Shape counts) {
      return adaptiveMaxPool(dims, input, counts);
    });
    if (dims == 1)
      continue;
    table.defineDense("max_un" + pool, [=](Tensor input, Tensor indices, Shape sizes, Rest) {
      return unpool(dims, input, indices, sizes);
    });
    table.defineDense("fractional_max_" + pool,
                      [=](Tensor input, Shape kernel, Shape counts, Tensor samples) {
                        return fractionalMaxPool(dims, input, kernel, counts, samples);
                      });
  }
}

} // namespace kiln::ts
