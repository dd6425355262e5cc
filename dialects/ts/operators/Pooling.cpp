// Max and average pooling, as reductions of windows.

#include "dialects/ts/operators/Families.h"
#include "dialects/ts/operators/Spatial.h"

namespace kiln::ts {
namespace {

/// How windows move along one dimension.
struct Sweep {
  int64_t dim;
  Size width;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
  Size count;
};

Ints stridesOrKernel(const Ints &strides, const Shape &kernel) {
  return strides.empty() ? as<Ints>(toDatum(kernel)) : strides;
}

std::vector<Sweep> sweepsOf(const Tensor &input, int64_t dims, Shape kernel, Ints strides,
                            Ints padding, Ints dilations, bool ceilMode) {
  isBatched(input, dims);
  if (kernel.size() == 1)
    kernel.assign(dims, Size(kernel[0]));
  if (std::ssize(kernel) != dims)
    reject("kernel_size needs {0} values, not {1}", {dims, kernel.size()});
  strides = perDimension(stridesOrKernel(strides, kernel), dims, 1, "stride");
  padding = perDimension(padding, dims, 0, "padding");
  dilations = perDimension(dilations, dims, 1, "dilation");
  std::vector<Sweep> sweeps;
  for (int64_t i : llvm::seq(dims)) {
    Sweep sweep{input.rank() - dims + i, kernel[i], strides[i], padding[i], dilations[i]};
    require(lessOrEqual(std::max<int64_t>(2 * sweep.padding, 1), sweep.width),
            "a kernel of {0} cannot have a padding of {1}", {sweep.width, sweep.padding});
    Size extent = input.size(sweep.dim);
    sweep.count = windowCount(extent + 2 * sweep.padding + (ceilMode ? sweep.stride - 1 : 0),
                              sweep.width, sweep.stride, sweep.dilation);
    // No window starts in the trailing padding.
    if (ceilMode)
      sweep.count = min(sweep.count, ceilDiv(extent + sweep.padding, sweep.stride));
    require(less(0, sweep.count), "an input of {0} is too small for its window", {extent});
    sweeps.push_back(sweep);
  }
  return sweeps;
}

Tensor pool(Combiner combiner, const Tensor &input, llvm::ArrayRef<Sweep> sweeps,
            const Tensor &fill) {
  Shape before(input.rank(), 0);
  Shape after(input.rank(), 0);
  for (const Sweep &sweep : sweeps) {
    Size reach = (sweep.count - 1) * sweep.stride + (sweep.width - 1) * sweep.dilation + 1;
    before[sweep.dim] = sweep.padding;
    after[sweep.dim] = max(reach - sweep.padding - input.size(sweep.dim), sweep.padding);
  }
  Tensor windows = graph().pad(input, before, after, fill);
  for (const Sweep &sweep : sweeps)
    windows =
        graph().window(windows, sweep.dim, sweep.count, sweep.width, sweep.stride, sweep.dilation);
  return windows.reduce(combiner, dimRange(input.rank(), windows.rank()), false);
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

Tensor averagePool(int64_t dims, const Tensor &input, const Shape &kernel, const Ints &strides,
                   const Ints &padding, bool ceilMode, bool countsPadding,
                   std::optional<int64_t> divisor) {
  if (divisor == 0)
    reject("the divisor must not be zero");
  if (input.dtype() != DType::I64)
    requireFloat(input);
  std::vector<Sweep> sweeps = sweepsOf(input, dims, kernel, strides, padding, {1}, ceilMode);
  Tensor x = input.widen();
  Tensor sizes = divisor ? tensorOf(*divisor) : windowSizes(x, sweeps, countsPadding, ceilMode);
  return (pool(Combiner::Sum, x, sweeps, full({}, 0, x.dtype())) / sizes.to(x.dtype()))
      .to(input.dtype());
}

/// Averages one dimension down, or up, to `count` elements.
Tensor adaptDimension(const Tensor &x, int64_t dim, const Size &count) {
  Size extent = x.size(dim);
  if (std::optional<Size> width = divideExactly(extent, count)) {
    Shape shape = x.shape();
    shape[dim] = *width;
    shape.insert(shape.begin() + dim, count);
    return x.reshape(shape).mean({dim + 1}, /*keepDims=*/false);
  }
  Tensor scaled = arange(count).unsqueeze(1) * tensorOf(extent);
  Tensor start = scaled / tensorOf(count);
  Tensor end = (scaled + tensorOf(extent + count - 1)) / tensorOf(count);
  Tensor positions = start + arange(ceilDiv(extent, max(count, 1)) + 1);
  Tensor windows = x.moveDim(dim, -1).take(-1, minimum(positions, tensorOf(extent - 1)));
  Tensor means = where(lt(positions, end), windows, 0).sum({-1}) / (end - start).to(x.dtype());
  return means.squeeze(-1).moveDim(-1, dim);
}

Tensor adaptiveAveragePool(int64_t dims, const Tensor &input, Shape counts) {
  requireFloat(input);
  if (counts.size() == 1)
    counts.assign(dims, Size(counts[0]));
  if (std::ssize(counts) != dims || input.rank() < dims)
    reject("expected {0} output sizes, and as many dimensions", {dims});
  Ints spatial = dimRange(input.rank() - dims, input.rank());
  Tensor x = input.widen();
  if (product(checkedShape(counts)) == 1)
    return x.mean(spatial).to(input.dtype());
  for (auto [dim, count] : llvm::zip_equal(spatial, counts)) {
    require(less(0, x.size(dim)), "cannot pool a dimension that has no elements");
    x = adaptDimension(x, dim, count);
  }
  return x.to(input.dtype());
}

} // namespace

void definePooling(OperatorTable &table) {
  for (int64_t dims : {1, 2, 3}) {
    std::string suffix = "_pool" + std::to_string(dims) + "d";
    table
        .define("max" + suffix,
                [dims](Tensor input, Shape kernel, Ints strides, Ints padding, Ints dilations,
                       bool ceilMode) {
                  auto sweeps =
                      sweepsOf(input, dims, kernel, strides, padding, dilations, ceilMode);
                  return pool(Combiner::Max, input, sweeps, lowest(input.dtype()));
                })
        .dense();
    table
        .define("avg" + suffix,
                [dims](Tensor input, Shape kernel, Ints strides, Ints padding, bool ceilMode,
                       bool countsPadding, Rest divisor) {
                  return averagePool(dims, input, kernel, strides, padding, ceilMode, countsPadding,
                                     divisor.empty() ? std::nullopt
                                                     : as<std::optional<int64_t>>(divisor[0]));
                })
        .dense();
    table
        .define(
            "{,_}adaptive_avg" + suffix,
            [dims](Tensor input, Shape counts) { return adaptiveAveragePool(dims, input, counts); })
        .dense();
  }
}

} // namespace kiln::ts
