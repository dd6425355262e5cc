// The operators that autograd calls, which a trace or a training graph records. Most are the
// derivative of their forward operator's definition.

#include "dialects/ts/gradients/Derivatives.h"
#include "dialects/ts/gradients/Subgradients.h"
#include "dialects/ts/operators/Families.h"

#include "llvm/ADT/StringExtras.h"

using llvm::ArrayRef;
using llvm::StringRef;

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;
using Datums = std::vector<Datum>;
using Gradients = std::vector<OptionalTensor>;
using Mask = std::vector<bool>;

/// The gradients of the first `count` arguments of a call, given that of its first result.
Gradients gradientsOf(StringRef forward, const Tensor &gradient, Datums arguments, size_t count) {
  llvm::SmallVector<size_t> positions;
  Tensors inputs;
  for (size_t position : llvm::seq(count))
    if (Datum argument = as<Datum>(arguments[position]); !argument.is(Kind::None)) {
      positions.push_back(position);
      inputs.push_back(argument.tensor());
    }
  auto repeat = [&](const Tensors &own) {
    for (auto [position, input] : llvm::zip_equal(positions, own))
      arguments[position] = input;
    Datum result = callForGradient(forward, arguments);
    return Tensors{(result.is(Kind::Tuple) ? result.parts().front() : result).tensor()};
  };
  Gradients gradients(count);
  for (auto [position, found] : llvm::zip_equal(positions, pullBack(repeat, inputs, {gradient})))
    gradients[position] = found;
  return gradients;
}

Tensor gradientOf(StringRef forward, const Tensor &gradient, const Tensor &self,
                  ArrayRef<Datum> rest) {
  Datums arguments = rest.vec();
  arguments.insert(arguments.begin(), self);
  return *gradientsOf(forward, gradient, arguments, 1).front();
}

/// For a linear operator, whose input's values do not matter.
Tensor gradientOf(StringRef forward, const Tensor &gradient, const Shape &input,
                  ArrayRef<Datum> rest) {
  // Integers pass through a view unchanged.
  Tensor real = isFloat(gradient.dtype()) ? gradient : gradient.to(DType::F64);
  return gradientOf(forward, real, full(checkedShape(input), 0, real.dtype()), rest)
      .to(gradient.dtype());
}

/// A gradient that is not asked for is None.
Datum selected(const Gradients &gradients, const Mask &mask) {
  if (mask.size() != gradients.size())
    reject("output_mask needs {0} values, not {1}", {gradients.size(), mask.size()});
  Datums results;
  for (auto [gradient, isWanted] : llvm::zip_equal(gradients, mask))
    results.push_back(isWanted ? toDatum(gradient) : Datum());
  return Datum::tuple(std::move(results));
}

std::string backwardOf(StringRef forward) { return (forward.split('.').first + "_backward").str(); }

void defineByInput(OperatorTable &table) {
  for (StringRef name : llvm::split("gelu silu mish hardsigmoid hardswish hardtanh hardshrink "
                                    "softshrink softplus logit",
                                    ' '))
    table.defineDense(backwardOf(name), [name](Tensor gradient, Tensor self, Rest rest) {
      Shape shape = broadcastShapes(gradient.shape(), self.shape());
      return gradientOf(name, gradient.expand(shape), self.expand(shape), rest);
    });
  for (StringRef name : llvm::split("glu avg_pool2d avg_pool3d max_pool2d reflection_pad1d "
                                    "reflection_pad2d reflection_pad3d replication_pad1d "
                                    "replication_pad2d replication_pad3d mse_loss smooth_l1_loss "
                                    "huber_loss soft_margin_loss multi_margin_loss masked_select",
                                    ' '))
    table.defineDense(backwardOf(name), [name](Tensor gradient, Tensor self, Rest rest) {
      return gradientOf(name, gradient, self, rest);
    });
  // The last argument is something that the forward operator saved.
  for (StringRef name : {"log_sigmoid", "nll_loss", "nll_loss2d", "multilabel_margin_loss"})
    table.defineDense(backwardOf(name), [name](Tensor gradient, Tensor self, Rest rest) {
      return gradientOf(name, gradient, self, ArrayRef<Datum>(rest).drop_back(!rest.empty()));
    });
  table.defineDense("cumprod_backward", [](Tensor gradient, Tensor self, Datum dim, Ignored) {
    return gradientOf("cumprod", gradient, self, {dim, Datum()});
  });
  table.defineDense("_pdist_backward", [](Tensor gradient, Tensor self, Datum p, Ignored) {
    return gradientOf("pdist", gradient, self, p);
  });
  table.defineDense("_cdist_backward", [](Tensor gradient, Tensor a, Datum b, Datum p, Ignored) {
    constexpr int64_t kNeverByMatmul = 2;
    Shape shape = shapeWith(gradient, -1, {a.size(-1)});
    return gradientOf("cdist", gradient, a.expand(shape), {b, p, toDatum(kNeverByMatmul)});
  });
}

void defineByShape(OperatorTable &table) {
  for (StringRef name :
       {"select.int", "slice.Tensor", "diagonal", "unfold", "index_select", "trace"})
    table.defineDense(backwardOf(name), [name](Tensor gradient, Shape input, Rest rest) {
      return gradientOf(name, gradient, input, rest);
    });
  for (StringRef name :
       llvm::split("upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d "
                   "upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d "
                   "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d "
                   "_upsample_bilinear2d_aa _upsample_bicubic2d_aa _upsample_lanczos2d_aa",
                   ' '))
    table.defineDense(backwardOf(name),
                      [name](Tensor gradient, Datum output, Shape input, Rest rest) {
                        rest.insert(rest.begin(), output);
                        return gradientOf(name, gradient, input, rest);
                      });
  for (int64_t dims : {2, 3}) {
    std::string name = "_adaptive_avg_pool" + std::to_string(dims) + "d";
    table.defineDense(backwardOf(name), [=](Tensor gradient, Tensor self) {
      requireLeastRank(gradient, dims);
      return gradientOf(name, gradient, self.shape(),
                        toDatum(ArrayRef(gradient.shape()).take_back(dims)));
    });
  }
  table.defineDense(
      "embedding_dense_backward embedding_backward",
      [](Tensor gradient, Datum indices, Size rows, Datum padding, Datum scales, Rest sparse) {
        if (!sparse.empty() && as<bool>(sparse.front()))
          unsupported("a sparse gradient");
        return gradientOf("embedding", gradient, Shape{rows, gradient.size(-1)},
                          {indices, padding, scales, toDatum(false)});
      });
  table.defineDense("masked_scatter_backward", [](Tensor gradient, Tensor mask, Shape source) {
    Tensor used = call("masked_select", gradient, mask);
    Size count = product(checkedShape(source));
    require(lessOrEqual(used.size(0), count), "the mask needs {0} elements, and the source has {1}",
            {used.size(0), count});
    return padAlong(used, 0, 0, count - used.size(0), full({}, 0, used.dtype())).reshape(source);
  });
}

/// Adds each gradient to the element of `input` that its index names within the last `dims`.
Tensor unpooled(int64_t dims, const Tensor &gradient, const Tensor &input, const Tensor &indices) {
  requireLeastRank(input, dims);
  requireRank(indices, input.rank(), "the indices");
  requireIndexDType(indices);
  Tensor zeros = full(input.flatten(-dims).shape(), 0, widened(gradient.dtype()));
  Tensor updates = withShape(gradient, indices.shape(), "the gradient").widen().flatten(-dims);
  updates = withShape(updates, shapeWith(zeros, -1, {updates.size(-1)}), "the gradient");
  return putAlong(zeros, -1, indices.to(DType::I64).reshape(updates.shape()), updates,
                  Combiner::Sum)
      .reshape(input.shape())
      .to(gradient.dtype());
}

void defineByIndices(OperatorTable &table) {
  for (int64_t dims : {2, 3}) {
    std::string pool = "max_pool" + std::to_string(dims) + "d";
    table.defineDense("{adaptive,fractional}_" + pool + "_backward " + pool +
                          "_with_indices_backward",
                      [=](Tensor gradient, Tensor self, Rest rest) {
                        if (rest.empty())
                          reject("expected the indices");
                        return unpooled(dims, gradient, self, as<Tensor>(rest.back()));
                      });
  }
  auto addAt = [](const Shape &shape, int64_t dim, const Tensor &indices, const Tensor &values) {
    return call("scatter_add", full(checkedShape(shape), 0, values.dtype()), dim, indices, values);
  };
  table.defineDense("value_selecting_reduction_backward",
                    [=](Tensor gradient, int64_t dim, Tensor indices, Shape input, bool kept) {
                      return kept || input.empty() ? addAt(input, dim, indices, gradient)
                                                   : addAt(input, dim, indices.unsqueeze(dim),
                                                           gradient.unsqueeze(dim));
                    });
  table.defineDense("cummaxmin_backward",
                    [=](Tensor gradient, Tensor self, Tensor indices, int64_t dim) {
                      return addAt(self.shape(), dim, indices, gradient);
                    });
  table.defineDense("gather_backward",
                    [=](Tensor gradient, Tensor self, int64_t dim, Tensor indices, bool sparse) {
                      if (sparse)
                        unsupported("a sparse gradient");
                      return addAt(self.shape(), dim, indices, gradient);
                    });
}

/// These are given the forward result, or may be.
void defineByResult(OperatorTable &table) {
  constexpr Promotion kArithmetic = Promotion::Arithmetic;
  table.define("sigmoid_backward", kArithmetic,
               [](Operand g, Operand y) { return g * (1 - y) * y; });
  table.define("tanh_backward", kArithmetic, [](Operand g, Operand y) { return g * (1 - y * y); });
  table.define("threshold_backward", kArithmetic,
               [](Operand g, Operand x, Coefficient limit) { return where(le(x, limit), 0, g); });
  table.define("leaky_relu_backward", kArithmetic,
               [](Operand g, Operand x, Coefficient slope, Ignored) {
                 return where(gt(x, 0), g, g * slope);
               });
  table.define("elu_backward", kArithmetic,
               [](Operand g, Coefficient alpha, Coefficient scale, Coefficient inputScale,
                  bool isResult, Operand x) {
                 Tensor curve = isResult ? x + alpha * scale : alpha * scale * exp(x * inputScale);
                 return g * where(le(x, 0), inputScale * curve, scale);
               });
  table.defineDense("_softmax_backward_data",
                    [](Tensor gradient, Tensor y, int64_t dim, DType input) {
                      Tensor g = withShape(gradient, y.shape(), "the gradient").widen();
                      return (y.widen() * (g - (g * y.widen()).sum({dim}))).to(input);
                    });
  table.defineDense("_log_softmax_backward_data",
                    [](Tensor gradient, Tensor y, int64_t dim, DType input) {
                      Tensor g = withShape(gradient, y.shape(), "the gradient").widen();
                      return (g - exp(y.widen()) * g.sum({dim})).to(input);
                    });
  table.defineDense("native_dropout_backward", [](Tensor gradient, Tensor mask, Scalar scale) {
    return call("mul.Scalar", call("mul.Tensor", gradient, mask), scale);
  });
  table.defineDense(
      "fake_quantize_per_{tensor,channel}_affine_cachemask_backward",
      [](Tensor gradient, Tensor mask) { return gradient * mask.to(gradient.dtype()); });
  table.define("binary_cross_entropy_backward", kArithmetic,
               [](Operand g, Operand x, Operand target, OptionalTensor weight, int64_t reduction) {
                 constexpr int64_t kMean = 1;
                 Tensor each = g * (x - target) / maximum((1 - x) * x, 1e-12);
                 if (weight)
                   each = each * weight->to(x.dtype());
                 return reduction == kMean ? each / tensorOf(x.numel(), x.dtype()) : each;
               });
}

/// The gradients of the input, the weight and the bias of a normalisation over `dims`. `mean`,
/// `inverse` and `weight` broadcast to the input, and a parameter is shared along `shared`.
struct Normalization {
  Tensor gradient, input, mean, inverse;
  OptionalTensor weight;
  Ints dims, shared;
  /// Whether the statistics are those of the input, and so vary with it.
  bool usesOwnStatistics = true;

  Tensors gradients() const {
    requireFloat(input);
    DType dtype = widened(input.dtype());
    Tensor g = withShape(gradient, input.shape(), "the gradient").to(dtype);
    Tensor normal = (input.widen() - mean.to(dtype)) * inverse.to(dtype);
    Tensor ofNormal = weight ? g * weight->to(dtype) : g;
    if (usesOwnStatistics)
      ofNormal = ofNormal - ofNormal.mean(dims) - normal * (ofNormal * normal).mean(dims);
    DType ofParameters = weight.value_or(input).dtype();
    return {(ofNormal * inverse.to(dtype)).to(input.dtype()),
            (g * normal).sum(shared, false).to(ofParameters),
            g.sum(shared, false).to(ofParameters)};
  }
};

Datum layerNorm(const Tensor &gradient, const Tensor &input, const Shape &trailing,
                const Tensor &mean, const Tensor &inverse, const OptionalTensor &weight, Ignored,
                const Mask &mask) {
  requireLeastRank(input, std::ssize(trailing));
  int64_t first = input.rank() - std::ssize(trailing);
  Shape kept = input.shape();
  std::fill(kept.begin() + first, kept.end(), 1);
  Tensors found = Normalization{gradient,
                                input,
                                call("reshape", mean, kept),
                                call("reshape", inverse, kept),
                                weight,
                                dimRange(first, input.rank()),
                                dimRange(0, first)}
                      .gradients();
  return selected({found.begin(), found.end()}, mask);
}

Datum groupNorm(const Tensor &gradient, const Tensor &input, const Tensor &mean,
                const Tensor &inverse, OptionalTensor weight, const Size &batch,
                const Size &channels, const Size &pixels, const Size &groups, const Mask &mask) {
  Size members = floorDiv(channels, groups);
  auto shaped = [](const Tensor &x, const Shape &shape) { return call("reshape", x, shape); };
  Shape whole = {batch, groups, members, pixels}, perGroup = {batch, groups, 1, 1};
  if (weight)
    weight = shaped(*weight, {groups, members, 1});
  Tensors found = Normalization{shaped(gradient, whole),
                                shaped(input, whole),
                                shaped(mean, perGroup),
                                shaped(inverse, perGroup),
                                weight,
                                {2, 3},
                                {0, 3}}
                      .gradients();
  return selected(
      {found[0].reshape(input.shape()), found[1].reshape(channels), found[2].reshape(channels)},
      mask);
}

Datum batchNorm(const Tensor &gradient, const Tensor &input, const OptionalTensor &weight,
                const OptionalTensor &runningMean, const OptionalTensor &runningVariance,
                const OptionalTensor &mean, const OptionalTensor &inverse, bool training,
                double epsilon, const Mask &mask, const Rest & /*reserve*/) {
  requireLeastRank(input, 2);
  auto perChannel = [&](const OptionalTensor &x) {
    if (!x)
      reject("a mean or a variance is missing");
    return withShape(*x, {input.size(1)}, "a parameter").along(1, input.rank());
  };
  Ints others = dimRange(0, input.rank());
  llvm::erase(others, 1);
  Tensors found = Normalization{gradient,
                                input,
                                perChannel(training ? mean : runningMean),
                                training ? perChannel(inverse)
                                         : 1 / sqrt(perChannel(runningVariance).widen() + epsilon),
                                weight ? OptionalTensor(perChannel(weight)) : std::nullopt,
                                others,
                                others,
                                training}
                      .gradients();
  return selected({found.begin(), found.end()}, mask);
}

void defineLayers(OperatorTable &table) {
  table.defineDense("native_layer_norm_backward", layerNorm);
  table.defineDense("native_group_norm_backward", groupNorm);
  table.defineDense("{native_,}batch_norm_backward", batchNorm);
  table.defineDense("convolution_backward",
                    [](Tensor gradient, Tensor input, Tensor weight, Ignored, Datum strides,
                       Datum padding, Datum dilations, Datum transposed, Datum extra, Datum groups,
                       Mask mask) {
                      Tensor bias = full({gradient.size(1)}, 0, input.dtype());
                      Datums arguments = {input,     weight,     bias,  strides, padding,
                                          dilations, transposed, extra, groups};
                      return selected(gradientsOf("convolution", gradient, arguments, 3), mask);
                    });
  table.defineDense("linear_backward", [](Tensor input, Tensor gradient, Tensor weight, Mask mask) {
    Tensor bias = full({weight.size(0)}, 0, input.dtype());
    return selected(gradientsOf("linear", gradient, {input, weight, bias}, 3), mask);
  });
  table.defineDense("matmul_backward", [](Tensor gradient, Datum a, Datum b, Mask mask) {
    return selected(gradientsOf("matmul", gradient, {a, b}, 2), mask);
  });
  table.defineDense("_prelu_kernel_backward", [](Tensor gradient, Datum self, Datum weight) {
    return selected(gradientsOf("_prelu_kernel", gradient, {self, weight}, 2), {true, true});
  });
  for (StringRef name : {"grid_sampler_2d", "grid_sampler_3d"})
    table.defineDense(backwardOf(name), [name](Tensor gradient, Datum input, Datum grid, Datum mode,
                                               Datum padding, Datum aligns, Mask mask) {
      // PyTorch always gives that of the grid.
      return selected(gradientsOf(name, gradient, {input, grid, mode, padding, aligns}, 2),
                      {!mask.empty() && mask.front(), true});
    });
  table.defineDense("_scaled_dot_product_flash_attention_for_cpu_backward",
                    [](Tensor gradient, Datum query, Datum key, Datum value, Ignored, Ignored,
                       Datum dropout, Datum isCausal, Datum bias, Datum scale) {
                      Datums arguments = {query, key, value, dropout, isCausal, bias, scale};
                      return selected(gradientsOf("_scaled_dot_product_flash_attention_for_cpu",
                                                  gradient, arguments, 3),
                                      {true, true, true});
                    });
}

/// The forward operators that save something for the above.
void defineSaving(OperatorTable &table) {
  table.define("log_sigmoid_forward", Promotion::Arithmetic,
               [](Operand x) { return std::pair(call("log_sigmoid", Tensor(x)), exp(-abs(x))); });
  table.define("_prelu_kernel", Promotion::Arithmetic,
               [](Operand x, Operand weight) { return where(gt(x, 0), x, x * weight); });
}

} // namespace

void defineBackward(OperatorTable &table) {
  defineByInput(table);
  defineByShape(table);
  defineByIndices(table);
  defineByResult(table);
  defineLayers(table);
  defineSaving(table);
}

} // namespace kiln::ts
