// Convolutions, their transposes, and the patches that they read.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"
#include "dialects/ts/operators/Spatial.h"

#include <numeric>

namespace kiln::ts {
namespace {

using Bias = OptionalTensor;

struct Geometry {
  Ints strides;
  Ints padding;
  Ints dilations;
  int64_t groups;
};

Tensor convolve(const Tensor &input, const Tensor &weight, const Geometry &geometry) {
  Shape shape = input.shape();
  shape[1] = weight.size(1) * geometry.groups;
  require(equal(mod(weight.size(0), geometry.groups), 0), "{0} filters cannot form {1} groups",
          {weight.size(0), geometry.groups});
  for (auto [i, padding] : llvm::enumerate(geometry.padding)) {
    Size reach = (weight.shape()[i + 2] - 1) * geometry.dilations[i] + 1;
    require(lessOrEqual(reach, shape[i + 2] + 2 * padding),
            "a kernel of {0} does not fit in a padded input of {1}",
            {reach, shape[i + 2] + 2 * padding});
  }
  return graph().conv(withShape(input, shape, "the input"), weight, geometry.strides,
                      geometry.padding, geometry.dilations, geometry.groups);
}

/// Along one dimension of a transposed convolution, an output's phase is its position modulo the
/// stride. The outputs of one phase are a plain convolution with a share of the taps.
struct Phase {
  int64_t firstTap = 0;
  int64_t taps = 0;
  /// How many of the phase's outputs come before the first that a tap reaches.
  int64_t delay = 0;

  /// Whether one convolution can make both, as neighbouring channels.
  bool continues(const Phase &before) const {
    return taps == before.taps && delay == before.delay &&
           (taps == 0 || firstTap == before.firstTap + 1);
  }
};

/// No phase is filled up with zero taps: those would cost time, and make NaN of an infinity.
class TransposedConvolution {
public:
  TransposedConvolution(const Tensor &input, const Geometry &geometry)
      : input(input), geometry(geometry), dims(std::ssize(geometry.strides)),
        plain{Ints(dims, 1), Ints(dims), Ints(dims), geometry.groups} {}

  /// `[N, F, phases..., space...]`, from a `weight` of `[C, F / groups, phases..., taps...]` that
  /// has the phases of the first `axis` spatial dimensions.
  Tensor byPhase(const Tensor &weight, int64_t axis = 0) {
    if (axis == dims)
      return convolveShare(weight);
    int64_t stride = geometry.strides[axis], dilation = geometry.dilations[axis];
    int64_t tapDim = 2 + 2 * axis, spaceDim = 2 + dims + axis;
    int64_t width = fixed(weight.size(tapDim), "a kernel size");
    int64_t period = stride / std::gcd(stride, dilation);
    std::vector<Phase> phases(listLength(stride));
    for (int64_t tap : llvm::seq(std::min(width, period)))
      phases[tap * dilation % stride] = {tap, llvm::divideCeilSigned(width - tap, period),
                                         tap * dilation / stride};
    Size length = input.size(2 + axis) + (width - 1) * dilation / stride;

    Tensors pieces;
    for (int64_t first = 0, end = 1; first < stride; first = end++) {
      while (end < stride && phases[end].continues(phases[end - 1]))
        ++end;
      const Phase &phase = phases[first];
      if (phase.taps == 0) {
        pieces.push_back(full(shapeWith(pieces[0], 2 + axis, {end - first}), 0, pieces[0].dtype()));
        continue;
      }
      Tensor share = graph().window(weight.slice(tapDim, phase.firstTap, width - phase.firstTap),
                                    tapDim, end - first, phase.taps, 1, period);
      share = flip(share, -1).moveDim(-1, tapDim + 1).moveDim(tapDim, 2 + axis);
      plain.dilations[axis] = period * dilation / stride;
      plain.padding[axis] = (phase.taps - 1) * plain.dilations[axis];
      Tensor piece = byPhase(share, axis + 1);
      pieces.push_back(padAlong(piece, spaceDim, phase.delay,
                                length - phase.delay - piece.size(spaceDim),
                                full({}, 0, piece.dtype())));
    }
    return concat(pieces, 2 + axis);
  }

private:
  Tensor convolveShare(const Tensor &weight) const {
    Shape channels(llvm::ArrayRef(weight.shape()).slice(1, dims + 1));
    channels[0] *= geometry.groups;
    Tensor filters = weight.flatten(1, dims + 1);
    Shape grouped =
        shapeWith(filters, 0, {geometry.groups, floorDiv(filters.size(0), geometry.groups)});
    Tensor result = convolve(input, filters.reshape(grouped).transpose(1, 2).flatten(0, 1), plain);
    return result.reshape(shapeWith(result, 1, channels));
  }

  Tensor input;
  const Geometry &geometry;
  int64_t dims;
  Geometry plain;
};

Tensor convolveTransposed(const Tensor &input, const Tensor &weight, const Geometry &geometry,
                          const Ints &extra) {
  int64_t dims = std::ssize(geometry.strides);
  require(equal(mod(weight.size(0), geometry.groups), 0), "{0} channels cannot form {1} groups",
          {weight.size(0), geometry.groups});
  Shape lengths;
  for (auto [i, stride, dilation] : llvm::enumerate(geometry.strides, geometry.dilations)) {
    int64_t dim = static_cast<int64_t>(i) + 2;
    if (extra[i] >= std::max(stride, dilation))
      reject("output_padding must be smaller than the stride or the dilation");
    if (fixed(weight.size(dim), "a kernel size") == 0)
      reject("the kernel is empty");
    lengths.push_back((input.size(dim) - 1) * stride + (weight.size(dim) - 1) * dilation + 1 +
                      extra[i] - 2 * geometry.padding[i]);
    require(less(0, lengths.back()), "the padding leaves no output");
  }

  // Each phase goes after its own dimension.
  Ints order = {0, 1};
  for (int64_t i : llvm::seq(dims))
    order.append({2 + dims + i, 2 + i});
  Tensor result = TransposedConvolution(input, geometry).byPhase(weight).permute(order);
  for (int64_t i : llvm::seq(dims)) {
    result = result.flatten(i + 2, i + 3);
    Size missing = max(geometry.padding[i] + lengths[i] - result.size(i + 2), 0);
    result = padAlong(result, i + 2, 0, missing, full({}, 0, result.dtype()))
                 .slice(i + 2, geometry.padding[i], lengths[i]);
  }
  return result;
}

Tensor convolution(const Tensor &input, const Tensor &weight, const Bias &bias, const Ints &strides,
                   const Ints &padding, const Ints &dilations, bool transposed,
                   const Ints &outputPadding, int64_t groups) {
  int64_t dims = weight.rank() - 2;
  if (dims < 1 || groups < 1 || input.dtype() == DType::Bool)
    reject("expected a weight of at least 3 dimensions, at least one group, and no bools");
  requireSameDType(input, weight);
  Geometry geometry{perDimension(strides, dims, 1, "stride"),
                    perDimension(padding, dims, 0, "padding"),
                    perDimension(dilations, dims, 1, "dilation"), groups};
  bool batched = isBatched(input, dims);
  Tensor images = batched ? input : input.unsqueeze(0);
  Tensor result = transposed
                      ? convolveTransposed(images, weight, geometry,
                                           perDimension(outputPadding, dims, 0, "output_padding"))
                      : convolve(images, weight, geometry);
  if (bias) {
    requireSameDType(input, *bias);
    result = result + withShape(*bias, {result.size(1)}, "the bias").widen().along(1, dims + 2);
  }
  return (batched ? result : result.squeeze(0)).to(input.dtype());
}

/// With `same`, an odd amount of padding puts the extra element last.
Tensor convolutionWithNamedPadding(Tensor input, const Tensor &weight, const Bias &bias,
                                   const Ints &strides, const std::string &mode,
                                   const Ints &dilations, int64_t groups) {
  int64_t dims = std::max<int64_t>(weight.rank() - 2, 1);
  Ints padding(dims, 0);
  if (mode == "same") {
    if (perDimension(strides, dims, 1, "stride") != Ints(dims, 1))
      reject("padding 'same' needs a stride of 1");
    Shape extra(isBatched(input, dims) ? 2 : 1, 0);
    for (auto [i, dilation] : llvm::enumerate(perDimension(dilations, dims, 1, "dilation"))) {
      int64_t total =
          fixed(weight.size(static_cast<int64_t>(i) + 2) - 1, "a kernel size") * dilation;
      padding[i] = total / 2;
      extra.push_back(total % 2);
    }
    input = graph().padWithZeros(input, Shape(extra.size(), 0), extra);
  } else if (mode != "valid") {
    reject("unknown padding '" + mode + "'");
  }
  return convolution(input, weight, bias, strides, padding, dilations, false, {}, groups);
}

/// `[N, C * taps, patches]`: the patches of images that are padded with `fill`.
Tensor patchesOf(const Tensor &images, const Ints &kernel, const Ints &dilations,
                 const Ints &padding, const Ints &strides, const Tensor &fill) {
  Ints margins = perDimension(padding, 2, 0, "padding");
  Shape amounts = {0, 0, margins[0], margins[1]};
  Tensor patches = graph().pad(images, amounts, amounts, fill);
  for (int64_t i : {0, 1}) {
    int64_t width = perDimension(kernel, 2, 1, "kernel_size")[i];
    int64_t stride = perDimension(strides, 2, 1, "stride")[i];
    int64_t dilation = perDimension(dilations, 2, 1, "dilation")[i];
    Size count = windowCount(patches.size(i + 2), width, stride, dilation);
    require(less(0, count), "a kernel of {0} does not fit in the image", {width});
    patches = graph().window(patches, i + 2, count, width, stride, dilation);
  }
  return patches.permute({0, 1, 4, 5, 2, 3}).flatten(4, 5).flatten(1, 3);
}

Tensor imageToColumns(const Tensor &input, const Ints &kernel, const Ints &dilations,
                      const Ints &padding, const Ints &strides) {
  bool batched = isBatched(input, 2);
  Tensor columns = patchesOf(batched ? input : input.unsqueeze(0), kernel, dilations, padding,
                             strides, full({}, 0, input.dtype()));
  return batched ? columns : columns.squeeze(0);
}

/// Adds each patch to the pixels that `imageToColumns` would take it from.
Tensor columnsToImage(const Tensor &input, const Shape &sizes, const Ints &kernel,
                      const Ints &dilations, const Ints &padding, const Ints &strides) {
  isBatched(input, 1);
  if (sizes.size() != 2)
    reject("output_size needs 2 values, not {0}", {sizes.size()});
  Size pixels = product(checkedShape(sizes));
  // The padding goes to a spare pixel at the end.
  Tensor places = patchesOf(arange(pixels).reshape({1, 1, sizes[0], sizes[1]}), kernel, dilations,
                            padding, strides, tensorOf(pixels));
  Size channels = floorDiv(input.size(-2), places.size(1));
  Shape shape = shapeWith(input.flatten(-2), -1, {channels * places.size(1), places.size(2)});
  Tensor updates = withShape(input, shape, "the input")
                       .reshape(shapeWith(input.flatten(-2), -1, {channels, places.numel()}))
                       .widen();
  Tensor sums = putAlong(full(shapeWith(updates, -1, {pixels + 1}), 0, updates.dtype()), -1,
                         places.flatten(), updates, Combiner::Sum);
  return sums.slice(-1, 0, pixels).reshape(shapeWith(updates, -1, sizes)).to(input.dtype());
}

} // namespace

void defineConvolutions(OperatorTable &table) {
  table.defineDense("convolution", convolution);
  table.defineDense("_convolution{,.deprecated}",
                    [](Tensor input, Tensor weight, Bias bias, Ints strides, Ints padding,
                       Ints dilations, bool transposed, Ints outputPadding, int64_t groups,
                       Rest /*backendHints*/) {
                      return convolution(input, weight, bias, strides, padding, dilations,
                                         transposed, outputPadding, groups);
                    });
  table.defineDense("conv{1,2,3}d", [](Tensor input, Tensor weight, Bias bias, Ints strides,
                                       Ints padding, Ints dilations, int64_t groups) {
    return convolution(input, weight, bias, strides, padding, dilations, false, {}, groups);
  });
  table.defineDense("conv{1,2,3}d.padding _convolution_mode", convolutionWithNamedPadding);
  table.defineDense("conv_transpose1d conv_transpose{2,3}d.input",
                    [](Tensor input, Tensor weight, Bias bias, Ints strides, Ints padding,
                       Ints outputPadding, int64_t groups, Ints dilations) {
                      return convolution(input, weight, bias, strides, padding, dilations, true,
                                         outputPadding, groups);
                    });
  table.defineDense("im2col", imageToColumns);
  table.defineDense("col2im", columnsToImage);
}

} // namespace kiln::ts
