// PyTorch's quantised operators. Each is the float operator, between `kiln.dequantize` and
// `kiln.quantize`. Rewrites take matmuls and convolutions from there to integers.

#include "dialects/ts/operators/Quantization.h"

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

/// The greatest `quint8`.
constexpr double kMostLevel = 255;

/// The integers that stand for `x`, less the zero point.
Tensor steps(const Tensor &x, const Tensor &scale, const Tensor &zeroPoint, double least,
             double most) {
  return clamp(map(Function::Round, x * (1 / scale)), least - zeroPoint, most - zeroPoint);
}

Tensor fakeQuantize(const Tensor &self, const Tensor &scale, const Tensor &zeroPoint, double least,
                    double most) {
  requireFloat(self);
  if (least > most)
    reject("quant_min must not exceed quant_max");
  Tensor x = self.widen();
  Tensor unit = scale.to(DType::F32).to(x.dtype());
  return (steps(x, unit, zeroPoint.to(x.dtype()), least, most) * unit).to(self.dtype());
}

Tensor single(const Datum &x) {
  return x.isNumber() ? x.scalar().to(DType::F32)
                      : withShape(x.tensor().flatten(), {1}, "a parameter").squeeze(0);
}

/// Rounds `x` to 8 or 7 unsigned bits over its own range, which is widened to hold 0.
Tensor quantizeDynamically(const Tensor &x, bool reducesRange) {
  constexpr double kLeastScale = 6.1e-5;
  constexpr double kScaleOfZeros = 0.1;
  if (x.dtype() != DType::F32)
    reject("expected f32, but got " + nameOf(x.dtype()));
  double most = reducesRange ? 127 : 255;
  Tensor low = minimum(x.reduce(Combiner::Min, reducedDims(x), false), 0).to(DType::F64);
  Tensor high = maximum(x.reduce(Combiner::Max, reducedDims(x), false), 0).to(DType::F64);
  Tensor exact = (high - low) / most;
  exact = where(eq(exact, 0), kScaleOfZeros, exact);
  Tensor zeroPoint = clamp(map(Function::Round, -low / exact), 0, most).to(DType::F32);
  Tensor scale = maximum(exact, kLeastScale).to(DType::F32);
  // The zero point is added before rounding, in one fused step.
  Tensor shifted = x.to(DType::F64) * (1 / scale).to(DType::F64) + zeroPoint.to(DType::F64);
  Tensor bytes =
      graph().quantize(shifted.to(DType::F32), full({}, 1, DType::F32), full({}, 0, DType::U8));
  return graph().dequantize(bytes, scale, zeroPoint.to(DType::U8));
}

/// Static activations are `quint8`.
Tensor requantize(const Tensor &x, const Datum &scale, const Datum &zeroPoint) {
  if (scale.is(Datum::Kind::None) || zeroPoint.is(Datum::Kind::None))
    unsupported("a quantised result that has no scale of its own");
  requireFloat(x);
  Tensor step = single(scale).to(DType::F32), zero = single(zeroPoint).to(DType::U8);
  return graph().dequantize(graph().quantize(x.to(DType::F32), step, zero), step, zero);
}

/// The weight, the bias, and for a convolution its options.
std::vector<Datum> layerOf(const Datum &packed, size_t count) {
  if (packed.parts().size() != count)
    unsupported("packed parameters that the model makes as it runs");
  std::vector<Datum> layer = packed.parts().vec();
  layer[0] = toDatum(packedWeight(layer[0]));
  return layer;
}

Tensor applyLinear(const Tensor &x, const Datum &packed) {
  std::vector<Datum> layer = layerOf(packed, 2);
  return call("linear", x, layer[0], layer[1]);
}

Tensor applyConvolution(const Tensor &x, const Datum &packed) {
  std::vector<Datum> arguments = layerOf(packed, 8);
  // A 1-D convolution is packed as a 2-D one of height 1.
  bool isFlat = x.rank() == 3;
  arguments.insert(arguments.begin(), isFlat ? x.unsqueeze(2) : x);
  Tensor result = callOperator("convolution", arguments).tensor();
  return isFlat ? result.squeeze(2) : result;
}

/// Defines `quantized::NAME` and `quantized::NAME_relu`, whose scale and zero point come last.
void defineStatic(OperatorTable &table, const std::string &name, const std::string &overload,
                  size_t arity, std::function<Tensor(llvm::ArrayRef<Datum>)> compute,
                  bool hasRelu = true) {
  for (bool rectifies : {false, true})
    if (hasRelu || !rectifies)
      table.define("quantized::" + name + (rectifies ? "_relu" : "") + overload,
                   [=](Rest arguments) {
                     if (arguments.size() != arity + 2)
                       unsupported("this form of a quantised operator");
                     Tensor result = compute(llvm::ArrayRef<Datum>(arguments).drop_back(2));
                     return requantize(rectifies ? maximum(result, 0) : result, arguments.end()[-2],
                                       arguments.back());
                   });
}

void defineStaticOperators(OperatorTable &table) {
  using Arguments = llvm::ArrayRef<Datum>;
  auto convolve = [](Arguments x) { return applyConvolution(x[0].tensor(), x[1]); };
  auto plain = [](const char *name, std::vector<Datum> more = {}) {
    return [=](Arguments given) {
      return callOperator(name, llvm::to_vector(llvm::concat<const Datum>(given, more))).tensor();
    };
  };
  defineStatic(table, "linear", "", 2,
               [](Arguments x) { return applyLinear(x[0].tensor(), x[1]); });
  defineStatic(table, "conv1d", "", 2, convolve);
  defineStatic(table, "conv{2,3}d", ".new", 2, convolve);
  defineStatic(table, "conv_transpose{1,2,3}d", "", 2, convolve, /*hasRelu=*/false);
  defineStatic(table, "add", "", 2, plain("add.Tensor", {toDatum(1)}));
  defineStatic(table, "mul", "", 2, plain("mul.Tensor"));
  defineStatic(table, "cat", "", 2, plain("cat"));
  defineStatic(table, "batch_norm{,1d,2d,3d}", "", 6, [](Arguments x) {
    return call("batch_norm", x[0], x[1], x[2], x[3], x[4], false, 0.0, x[5], false);
  });
  defineStatic(table, "matmul", "", 2, plain("matmul"), /*hasRelu=*/false);
  defineStatic(table, "hardswish", "", 1, plain("hardswish"), /*hasRelu=*/false);
  defineStatic(table, "softmax", "", 2, plain("softmax.int", {Datum()}), /*hasRelu=*/false);
  defineStatic(table, "layer_norm", "", 5, plain("layer_norm", {Datum()}), /*hasRelu=*/false);
  defineStatic(table, "group_norm", "", 5, plain("group_norm", {Datum()}), /*hasRelu=*/false);
  defineStatic(
      table, "leaky_relu", "", 3, [](Arguments x) { return call("leaky_relu", x[0], x[1]); },
      /*hasRelu=*/false);
  defineStatic(table, "sigmoid", "", 1, plain("sigmoid"), /*hasRelu=*/false);
  defineStatic(table, "prelu", "", 2, plain("prelu"), /*hasRelu=*/false);
  defineStatic(
      table, "instance_norm", "", 4,
      [](Arguments x) {
        return call("instance_norm", x[0], x[1], x[2], Datum(), Datum(), true, 0.0, x[3], false);
      },
      /*hasRelu=*/false);
  defineStatic(
      table, "linear_tanh", "", 2,
      [](Arguments x) { return tanh(applyLinear(x[0].tensor(), x[1])); },
      /*hasRelu=*/false);
  defineStatic(table, "conv2d_add", "", 3,
               [](Arguments x) { return applyConvolution(x[0].tensor(), x[2]) + x[1].tensor(); });
  table.define("quantized::linear_leaky_relu", [](Tensor x, Datum packed, Datum scale,
                                                  Datum zeroPoint, Datum slope) {
    return requantize(call("leaky_relu", applyLinear(x, packed), slope), scale, zeroPoint);
  });
  for (const char *name : {"elu", "celu"})
    table.define(std::string("quantized::") + name,
                 [=](Tensor x, Datum scale, Datum zeroPoint, Rest rest) {
                   rest.insert(rest.begin(), x);
                   return requantize(callOperator(name, rest).tensor(), scale, zeroPoint);
                 });
  // These keep their argument's scale and zero point.
  for (const char *name : {"clamp", "threshold", "max_pool1d", "max_pool2d"})
    table.define(std::string("quantized::") + name,
                 [=](Rest arguments) { return callOperator(name, arguments); });

  table.defineDense("quantize_per_tensor{,.tensor_qparams}",
                    [](Tensor x, Datum scale, Datum zeroPoint, int64_t dtype) {
                      constexpr int64_t kQUInt8 = 13;
                      if (dtype != kQUInt8)
                        unsupported("quantised activations other than quint8");
                      return requantize(x, scale, zeroPoint);
                    });
  table.define("kiln::requantize", requantize);
  table.define("_make_per_tensor_quantized_tensor", [](Tensor bytes, Datum scale, Datum zeroPoint) {
    if (bytes.dtype() != DType::U8)
      unsupported("quantised activations other than quint8");
    return graph().dequantize(bytes, single(scale), single(zeroPoint).to(DType::U8));
  });
  table.define("dequantize.{self,tensor}", [](Tensor x) { return x.to(DType::F32); });
}

/// A quantised result, with the scale and the zero point that its operator chose.
using OnGrid = std::tuple<Tensor, Tensor, Tensor>;

/// The number is rounded to whole steps. The zero point moves against it, as far as its range
/// allows, and from there the scale grows.
OnGrid addNumber(const Tensor &x, const Datum &scale, const Datum &zeroPoint, const Datum &number,
                 bool rectifies) {
  Tensor step = scale.to(DType::F64);
  Tensor steps = map(Function::Round, number.to(DType::F64) / step);
  Tensor moved = zeroPoint.to(DType::F64) - steps;
  Tensor newZero = clamp(moved, 0, kMostLevel);
  Tensor newStep = (kMostLevel + abs(moved - newZero)) / kMostLevel * step;
  Tensor sum = x + (steps * step).to(DType::F32);
  return {requantize(rectifies ? maximum(sum, 0) : sum, newStep, newZero), newStep, newZero};
}

/// The integers stay as they are, or are mirrored.
OnGrid multiplyByNumber(const Tensor &x, const Datum &scale, const Datum &zeroPoint,
                        const Datum &number, bool rectifies) {
  Tensor factor = number.to(DType::F64), zero = zeroPoint.to(DType::F64);
  Tensor newStep = where(eq(factor, 0), 1, abs(factor) * scale.to(DType::F64));
  Tensor newZero = where(gt(factor, 0), zero, where(lt(factor, 0), kMostLevel - zero, 0));
  Tensor result = x * factor.to(DType::F32);
  return {requantize(rectifies ? maximum(result, 0) : result, newStep, newZero), newStep, newZero};
}

/// `--kiln-follow-quantized` writes these, with the scale and the zero point that it has found.
void defineWithKnownGrid(OperatorTable &table) {
  table.define("kiln::quantized_add", addNumber);
  table.define("kiln::quantized_mul", multiplyByNumber);
  table.define("kiln::is_quantized", [](Rest) { return true; });
  table.define("kiln::q_scale", [](Ignored, Datum scale, Ignored) {
    return scale.isNumber() ? scale.scalar().toFloat() : Scalar::item(scale.to(DType::F64));
  });
  table.define("kiln::q_zero_point", [](Ignored, Ignored, Datum zeroPoint) {
    return zeroPoint.isNumber() ? zeroPoint.scalar() : Scalar::item(zeroPoint.to(DType::I64));
  });
  table.define("kiln::int_repr", [](Tensor x, Datum scale, Datum zeroPoint) {
    return graph().quantize(x, single(scale).to(DType::F32), single(zeroPoint).to(DType::U8));
  });
}

/// The weights of a cell carry its biases.
void defineDynamicCells(OperatorTable &table) {
  for (std::string kind : {"lstm", "gru", "rnn_relu", "rnn_tanh"})
    table.defineDense("quantized::quantized_" + kind + "_cell_dynamic",
                      [=](Tensor x, Datum state, Datum ofInput, Datum ofState, Ignored, Ignored) {
                        std::vector<Datum> input = layerOf(ofInput, 2),
                                           hidden = layerOf(ofState, 2);
                        bool hasBytes = !ofInput.parts()[0].parts().empty();
                        return call<Datum>("kiln::" + kind + "_cell", x, state, input[0], hidden[0],
                                           input[1], hidden[1], hasBytes ? toDatum(true) : Datum());
                      });
}

void defineDynamicOperators(OperatorTable &table) {
  table.defineDense("_weight_int8pack_mm", [](Tensor x, Tensor weight, Tensor scales) {
    requireRank(x, 2, "the input");
    requireRank(weight, 2, "the weight");
    requireFloat(x);
    if (weight.dtype() != DType::I8)
      reject("the weight must be i8, not " + nameOf(weight.dtype()));
    Tensor sums = linear(x, weight.to(x.dtype()), std::nullopt);
    return (sums * withShape(scales, {weight.size(0)}, "the scales").to(sums.dtype()))
        .to(x.dtype());
  });
  for (bool rectifies : {false, true}) {
    std::string name = rectifies ? "quantized::linear_relu_dynamic" : "quantized::linear_dynamic";
    auto finish = [=](const Tensor &x) { return rectifies ? maximum(x, 0) : x; };
    table.defineDense(name, [=](Tensor x, Datum packed, bool reducesRange) {
      return finish(applyLinear(quantizeDynamically(x, reducesRange), packed));
    });
    table.defineDense(name + "_fp16",
                      [=](Tensor x, Datum packed) { return finish(applyLinear(x, packed)); });
  }
}

} // namespace

Tensor packedWeight(const Datum &weight) {
  if (weight.parts().size() != 3)
    return weight.tensor();
  Tensor integers = weight.parts()[0].tensor();
  Tensor zeros = as<OptionalTensor>(weight.parts()[2]).value_or(full({}, 0, integers.dtype()));
  requireSameDType(integers, zeros);
  if (!isByte(integers.dtype()))
    unsupported("packed weights of " + nameOf(integers.dtype()));
  Tensor scales = weight.parts()[1].tensor().to(DType::F32).expand(integers.shape());
  return graph().dequantize(integers, scales, zeros.expand(integers.shape()));
}

void defineQuantization(OperatorTable &table) {
  defineStaticOperators(table);
  defineWithKnownGrid(table);
  defineDynamicOperators(table);
  defineDynamicCells(table);
  defineQuantizedEmbeddings(table);
  table.defineDense("fake_quantize_per_tensor_affine{,.tensor_qparams}",
                    [](Tensor self, Datum scale, Datum zeroPoint, double least, double most) {
                      return fakeQuantize(self, single(scale), single(zeroPoint), least, most);
                    });
  table.defineDense(
      "fake_quantize_per_channel_affine",
      [](Tensor self, Tensor scales, Tensor zeroPoints, int64_t axis, double least, double most) {
        if (isFloat(zeroPoints.dtype()))
          unsupported("zero points that are not integers");
        auto perChannel = [&](const Tensor &x) {
          return withShape(x, {self.size(axis)}, "a parameter").along(axis, self.rank());
        };
        return fakeQuantize(self, perChannel(scales), perChannel(zeroPoints), least, most);
      });
  table.defineDense("kiln::quantize_dynamically", quantizeDynamically);
}

} // namespace kiln::ts
