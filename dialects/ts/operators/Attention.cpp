// Attention, and the fused forms of PyTorch's own transformer layers.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

Scalar inverseRoot(const Size &depth) {
  return python::power(Scalar::integer(max(depth, 1)), Scalar::real(-0.5));
}

/// Repeats each head, so that `keys` has as many as `query`.
Tensor shareHeads(const Tensor &keys, const Tensor &query) {
  Size heads = query.size(-3);
  require(equal(mod(heads, keys.size(-3)), 0), "{0} heads cannot be shared among {1}",
          {keys.size(-3), heads});
  return repeatEach(keys, -3, floorDiv(heads, keys.size(-3)));
}

/// PyTorch's fused kernel takes `[batch, heads, steps, depth]`, all of one depth. It leaves out the
/// keys that causality hides, where the fallback adds -inf to their scores and so keeps a NaN.
bool isFusedInPyTorch(const Tensor &query, const Tensor &key, const Tensor &value) {
  return query.rank() == 4 && llvm::all_of(Tensors{key, value}, [&](const Tensor &other) {
           return other.rank() == 4 && llvm::all_of(Ints{0, 1, 3}, [&](int64_t dim) {
                    return equal(other.size(dim), query.size(dim)) != 0;
                  });
         });
}

Tensor attention(const Tensor &query, Tensor key, Tensor value, OptionalTensor mask, double dropout,
                 bool causal, const std::optional<Scalar> &scale, bool grouped) {
  if (dropout != 0)
    refuseTraining("dropout");
  requireFloat(query);
  requireSameDType(query, value);
  if (grouped) {
    key = shareHeads(key, query);
    value = shareHeads(value, query);
  }
  bool skipsHidden = causal && isFusedInPyTorch(query, key, value);
  if (skipsHidden) {
    require(equal(key.size(2), value.size(2)), "there are {0} keys and {1} values",
            {key.size(2), value.size(2)});
    Size visible = min(key.size(2), query.size(2));
    key = key.slice(2, 0, visible);
    value = value.slice(2, 0, visible);
  }
  Scalar factor = scale.value_or(inverseRoot(query.size(-1)));
  Tensor scores = matmul(query, key.transpose());
  DType dtype = scores.dtype();
  scores = scores * factor.to(dtype);

  if (causal) {
    if (mask)
      reject("a mask cannot be given with is_causal");
    Shape shape = {scores.size(-2), scores.size(-1)};
    mask = le(iota(shape, 1), iota(shape, 0));
  }
  if (skipsHidden) {
    scores = where(*mask, scores, -INFINITY);
  } else if (mask) {
    if (mask->dtype() == DType::Bool)
      mask = where(*mask, full({}, 0, dtype), -INFINITY);
    requireFloat(*mask);
    scores = scores + mask->to(dtype).expand(scores.shape());
  }
  return matmul(softmax(scores, -1, /*safe=*/true).to(query.dtype()), value).to(query.dtype());
}

/// A nested tensor of sequences is a tuple: the padded batch, and which of its steps are real.
/// An operator that does not know of this refuses it as it would any tuple.
struct Sequences {
  Tensor padded;
  OptionalTensor isReal;

  static Sequences of(const Datum &datum) {
    if (!datum.is(Datum::Kind::Tuple) || datum.parts().size() != 2)
      return {datum.tensor()};
    return {as<Tensor>(datum.parts()[0]), as<Tensor>(datum.parts()[1])};
  }
  /// `values` in the place of these, nested alike.
  Datum with(const Tensor &values) const {
    return isReal ? Datum::tuple({values, *isReal}, {"padded", "is_real"}) : Datum(values);
  }
};

struct Projections {
  Tensor inWeight;
  Tensor inBias;
  Tensor outWeight;
  Tensor outBias;
};

/// What must not be attended to, such that it broadcasts to `[batch, heads, queries, keys]`.
OptionalTensor hiddenKeys(const Sequences &keys, const OptionalTensor &mask,
                          std::optional<int64_t> maskType) {
  constexpr int64_t kPaddingMask = 1;
  if (keys.isReal && mask)
    reject("a nested tensor cannot have a mask");
  if (keys.isReal)
    return (~*keys.isReal).unsqueeze(1).unsqueeze(1);
  if (!mask)
    return std::nullopt;
  Tensor hidden = mask->to(DType::Bool);
  return maskType == kPaddingMask && hidden.rank() == 2 ? hidden.unsqueeze(1).unsqueeze(1) : hidden;
}

/// The result, and each head's weights.
TensorPair multiHeadAttention(const Tensors &inputs, const Size &width, const Size &heads,
                              const Projections &projections, const OptionalTensor &hidden) {
  requireRank(inputs[0], 3, "the query");
  require(both(less(0, heads), equal(mod(width, heads), 0)), "a width of {0} cannot have {1} heads",
          {width, heads});
  Size depth = floorDiv(width, heads);
  DType dtype = inputs[0].dtype();
  Tensor weight = withShape(projections.inWeight, {3 * width, width}, "the weight");
  Tensor bias = withShape(projections.inBias, {3 * width}, "the bias");
  auto project = [&](int part) {
    Tensor x = linear(withShape(inputs[part], inputs[0].shape(), "an input"),
                      weight.slice(0, part * width, width), bias.slice(0, part * width, width));
    return x.to(dtype).reshape(shapeWith(x, -1, {heads, depth})).transpose(1, 2);
  };
  Tensor scores = matmul(project(0), project(1).transpose());
  scores = scores * inverseRoot(depth).to(scores.dtype());
  if (hidden)
    scores = where(hidden->expand(scores.shape()), -INFINITY, scores);
  Tensor weights = softmax(scores, -1).to(dtype);
  Tensor mixed = matmul(weights, project(2)).to(dtype).transpose(1, 2).flatten(2);
  return {linear(mixed, projections.outWeight, projections.outBias).to(dtype), weights};
}

Datum nativeAttention(const Datum &query, const Datum &key, const Datum &value, const Size &width,
                      const Size &heads, const Tensor &inWeight, const Tensor &inBias,
                      const Tensor &outWeight, const Tensor &outBias, const OptionalTensor &mask,
                      bool givesWeights, bool averages, std::optional<int64_t> maskType) {
  Sequences queries = Sequences::of(query);
  Sequences keys = Sequences::of(key);
  if (queries.isReal && givesWeights)
    unsupported("the attention weights of nested tensors");
  auto [result, weights] =
      multiHeadAttention({queries.padded, keys.padded, Sequences::of(value).padded}, width, heads,
                         {inWeight, inBias, outWeight, outBias}, hiddenKeys(keys, mask, maskType));
  if (averages)
    weights = weights.widen().mean({1}, false).to(weights.dtype());
  return Datum::tuple({queries.with(result), givesWeights ? Datum(weights) : Datum()});
}

Datum encoderLayer(const Datum &source, const Size &width, const Size &heads,
                   const Tensor &inWeight, const Tensor &inBias, const Tensor &outWeight,
                   const Tensor &outBias, bool usesGelu, bool normalizesFirst, double epsilon,
                   const Tensor &scale1, const Tensor &shift1, const Tensor &scale2,
                   const Tensor &shift2, const Tensor &weight1, const Tensor &bias1,
                   const Tensor &weight2, const Tensor &bias2, const OptionalTensor &mask,
                   std::optional<int64_t> maskType) {
  Sequences sequences = Sequences::of(source);
  auto residual = [&](const Tensor &x, const Tensor &scale, const Tensor &shift, auto block) {
    auto norm = [&](const Tensor &y) {
      return call("layer_norm", y, width, scale, shift, epsilon, false);
    };
    return normalizesFirst ? x + block(norm(x)) : norm(x + block(x));
  };
  Tensor attended = residual(sequences.padded, scale1, shift1, [&](const Tensor &x) {
    return multiHeadAttention({x, x, x}, width, heads, {inWeight, inBias, outWeight, outBias},
                              hiddenKeys(sequences, mask, maskType))
        .first;
  });
  return sequences.with(residual(attended, scale2, shift2, [&](const Tensor &x) {
    Tensor wide = call("linear", x, weight1, bias1);
    return call("linear", usesGelu ? call("gelu", wide, "none") : call("relu", wide), weight2,
                bias2);
  }));
}

/// Each row of `mask`, up to its first false element.
Tensor leadingRuns(const Tensor &padded, const Tensor &mask) {
  requireRank(padded, 3, "the input");
  requireMask(mask);
  return scan(Combiner::Min, withShape(mask, shapeWith(padded, 2, {}), "the mask"), 1);
}

Datum nest(const Tensor &padded, const Tensor &mask, bool checksMask) {
  Tensor isReal = leadingRuns(padded, mask);
  if (checksMask)
    requireAll(eq(isReal, mask), "the mask must be true, and then false, in each row");
  return Sequences{padded, isReal}.with(where(isReal.unsqueeze(2), padded, 0));
}

Tensor unnest(const Datum &nested, double fill, const std::optional<Shape> &given) {
  auto [values, isReal] = Sequences::of(nested);
  if (!isReal)
    reject("expected a nested tensor");
  Tensor lengths = isReal->to(DType::I64).sum({1}, false);
  Size longest = greatestOf(lengths);
  Shape shape = given.value_or(shapeWith(values, 1, {longest}));
  if (shape.size() != 3)
    reject("expected 3 output sizes, not {0}", {shape.size()});
  require(lessOrEqual(longest, shape[1]), "a sequence of {0} does not fit in {1}",
          {longest, shape[1]});
  Tensor padded = where(isReal->unsqueeze(2), values, fill);
  padded =
      padAlong(padded, 1, 0, max(shape[1] - values.size(1), 0), full({}, fill, values.dtype()));
  return withShape(padded.slice(1, 0, shape[1]), shape, "the result");
}

void defineNesting(OperatorTable &table) {
  table.define("_nested_tensor_from_mask", nest);
  table.define("_nested_tensor_from_mask_left_aligned", [](Tensor padded, Tensor mask) {
    return Scalar::item(call("all", eq(leadingRuns(padded, mask), mask)));
  });
  table.defineDense("{,nested_}to_padded_tensor", unnest);
  for (const char *name : {"aten::dim", "prim::dtype", "aten::is_floating_point"})
    table.define(name, [plain = *table.lookup(name)](Datum self) {
      return plain.expand({self.is(Datum::Kind::Tuple) ? Datum(Sequences::of(self).padded) : self});
    });
}

} // namespace

void defineAttention(OperatorTable &table) {
  table.define("scaled_dot_product_attention", attention);
  // The second result serves only the gradient.
  table.define("_scaled_dot_product_flash_attention_for_cpu", [](Tensor query, Tensor key,
                                                                 Tensor value, double dropout,
                                                                 bool causal, OptionalTensor mask,
                                                                 std::optional<Scalar> scale) {
    bool grouped = key.size(-3) != query.size(-3);
    return Datum::tuple({attention(query, key, value, mask, dropout, causal, scale, grouped),
                         Datum::Kind::Undefined});
  });
  table.defineDense("_native_multi_head_attention", nativeAttention);
  table.defineDense("_transformer_encoder_layer_fwd", encoderLayer);
  defineNesting(table);
}

} // namespace kiln::ts
