// Convolutions and their transposes.

#include "dialects/ts/operators/Families.h"
#include "dialects/ts/operators/Spatial.h"

namespace kiln::ts {
namespace {

using Bias = std::optional<Tensor>;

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

/// A plain convolution of the input, spread out with zeros, with the mirrored filters.
Tensor convolveTransposed(const Tensor &input, Tensor weight, const Geometry &geometry,
                          const Ints &extra) {
  int64_t dims = std::ssize(geometry.strides);
  require(equal(mod(weight.size(0), geometry.groups), 0), "{0} channels cannot form {1} groups",
          {weight.size(0), geometry.groups});
  Shape grouped = weight.shape();
  grouped[0] = floorDiv(grouped[0], geometry.groups);
  grouped.insert(grouped.begin(), geometry.groups);
  weight = weight.reshape(grouped).transpose(1, 2).flatten(0, 1);

  Shape spread = input.shape();
  Shape starts(dims + 2, 0);
  Shape steps(dims + 2, 1);
  for (int64_t i : llvm::seq(dims)) {
    Size taps = weight.size(i + 2);
    weight = weight.slice(i + 2, taps - 1, taps, -1);
    starts[i + 2] = (taps - 1) * geometry.dilations[i];
    steps[i + 2] = geometry.strides[i];
    spread[i + 2] = (spread[i + 2] - 1) * steps[i + 2] + 1 + 2 * starts[i + 2] + extra[i];
  }
  Tensor padded = graph().insert(full(spread, 0, input.dtype()), input, starts, steps);
  for (int64_t i : llvm::seq(dims)) {
    Size kept = spread[i + 2] - 2 * geometry.padding[i];
    require(less(starts[i + 2], kept), "the padding leaves no output");
    padded = padded.slice(i + 2, geometry.padding[i], kept);
  }
  return convolve(padded, weight,
                  {Ints(dims, 1), Ints(dims, 0), geometry.dilations, geometry.groups});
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
      auto total = as<int64_t>(toDatum((weight.size(static_cast<int64_t>(i) + 2) - 1) * dilation));
      padding[i] = total / 2;
      extra.push_back(total % 2);
    }
    input = graph().padWithZeros(input, Shape(extra.size(), 0), extra);
  } else if (mode != "valid") {
    reject("unknown padding '" + mode + "'");
  }
  return convolution(input, weight, bias, strides, padding, dilations, false, {}, groups);
}

} // namespace

void defineConvolutions(OperatorTable &table) {
  table.define("convolution", convolution).dense();
  table
      .define("_convolution{,.deprecated}",
              [](Tensor input, Tensor weight, Bias bias, Ints strides, Ints padding, Ints dilations,
                 bool transposed, Ints outputPadding, int64_t groups, Rest /*backendHints*/) {
                return convolution(input, weight, bias, strides, padding, dilations, transposed,
                                   outputPadding, groups);
              })
      .dense();
  table
      .define("conv{1,2,3}d",
              [](Tensor input, Tensor weight, Bias bias, Ints strides, Ints padding, Ints dilations,
                 int64_t groups) {
                return convolution(input, weight, bias, strides, padding, dilations, false, {},
                                   groups);
              })
      .dense();
  table.define("conv{1,2,3}d.padding _convolution_mode", convolutionWithNamedPadding).dense();
  table
      .define("conv_transpose1d conv_transpose{2,3}d.input",
              [](Tensor input, Tensor weight, Bias bias, Ints strides, Ints padding,
                 Ints outputPadding, int64_t groups, Ints dilations) {
                return convolution(input, weight, bias, strides, padding, dilations, true,
                                   outputPadding, groups);
              })
      .dense();
}

} // namespace kiln::ts
