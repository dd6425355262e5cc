// The pairs that torchao's PT2E flow puts around float operators. Rewrites take matmuls and
// convolutions from there to integers.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

/// Both broadcast to the tensor that they go with.
struct Affine {
  Tensor scale, zero;

  static Affine perTensor(const Datum &scale, const Datum &zero) {
    auto single = [](const Datum &x) {
      return x.isNumber() ? x.to(x.scalar().dtype())
                          : withShape(x.tensor().flatten(), {1}, "a parameter").squeeze(0);
    };
    return {single(scale).to(DType::F32), single(zero)};
  }

  static Affine perChannel(const Tensor &x, const Tensor &scales, const OptionalTensor &zeros,
                           int64_t axis) {
    auto spread = [&](const Tensor &vector) {
      return withShape(vector, {x.size(axis)}, "a parameter").along(axis, x.rank());
    };
    return {spread(scales).to(DType::F32), zeros ? spread(*zeros) : full({}, 0, DType::I64)};
  }

  /// The core ops take a zero point of the integers' own dtype.
  bool suits(DType dtype) const { return isByte(dtype) && !isFloat(zero.dtype()); }
  Tensor zeroAs(DType dtype) const {
    Tensor narrow = zero.to(dtype);
    if (zero.dtype() != dtype && zero.rank() > 0)
      requireAll(eq(narrow.to(zero.dtype()), zero), "a zero point is outside " + nameOf(dtype));
    return narrow;
  }
};

Tensor quantize(const Tensor &x, const Affine &affine, const Size &least, const Size &most,
                DType dtype) {
  requireFloat(x);
  if (!affine.suits(dtype)) {
    Tensor steps = map(Function::Round, x.to(DType::F32) * (1 / affine.scale));
    return clamp(steps + affine.zero.to(DType::F32), tensorOf(least, DType::F32),
                 tensorOf(most, DType::F32))
        .to(dtype);
  }
  Tensor bytes = graph().quantize(x.to(DType::F32), affine.scale.expand(x.shape()),
                                  affine.zeroAs(dtype).expand(x.shape()));
  int64_t first = dtype == DType::U8 ? 0 : INT8_MIN;
  if (least != first)
    bytes = maximum(bytes, tensorOf(least, dtype));
  return most == first + UINT8_MAX ? bytes : minimum(bytes, tensorOf(most, dtype));
}

Tensor dequantize(const Tensor &x, const Affine &affine, OptionalDType dtype) {
  Tensor real = affine.suits(x.dtype())
                    ? Tensor(graph().dequantize(x, affine.scale.expand(x.shape()),
                                                affine.zeroAs(x.dtype()).expand(x.shape())))
                    : (x.to(DType::F32) - affine.zero.to(DType::F32)) * affine.scale;
  return real.to(dtype.value_or(DType::F32));
}

Affine checkedPerTensor(const Datum &scale, const Datum &zero, DType dtype) {
  if (zero.isNumber() && isByte(dtype))
    zero.scalar().toChecked(dtype);
  return Affine::perTensor(scale, zero);
}

/// A scale and a zero point for the range of `x`, widened to hold 0.
TensorPair chooseParameters(bool isSymmetric, const Tensor &x, double least, double most,
                            double leastScale, DType dtype) {
  requireFloat(x);
  Tensor all = x.to(DType::F32).flatten();
  Tensor low = minimum(all.reduce(Combiner::Min, {0}), 0);
  Tensor high = maximum(all.reduce(Combiner::Max, {0}), 0);
  Tensor width = isSymmetric ? maximum(-low, high) * 2 : high - low;
  Tensor scale = maximum(width / (most - least), leastScale);
  Tensor zero = isSymmetric ? full({1}, dtype == DType::U8 ? 128 : 0, DType::F32)
                            : clamp(least - map(Function::Round, low / scale), least, most);
  return {scale.to(DType::F64), zero.to(DType::I64)};
}

} // namespace

void defineDecomposedQuantization(OperatorTable &table) {
  std::string space = "quantized_decomposed::";
  table.defineDense(space + "quantize_per_tensor{,.tensor,.tensor2}",
                    [](Tensor x, Datum scale, Datum zero, Size least, Size most, DType dtype) {
                      return quantize(x, checkedPerTensor(scale, zero, dtype), least, most, dtype);
                    });
  table.defineDense(
      space + "dequantize_per_tensor{,.tensor,.tensor2}",
      [](Tensor x, Datum scale, Datum zero, Ignored, Ignored, Ignored, OptionalDType dtype) {
        return dequantize(x, checkedPerTensor(scale, zero, x.dtype()), dtype);
      });
  table.defineDense(space + "quantize_per_channel", [](Tensor x, Tensor scales,
                                                       OptionalTensor zeros, int64_t axis,
                                                       Size least, Size most, DType dtype) {
    return quantize(x, Affine::perChannel(x, scales, zeros, axis), least, most, dtype);
  });
  table.defineDense(space + "dequantize_per_channel",
                    [](Tensor x, Tensor scales, OptionalTensor zeros, int64_t axis, Ignored,
                       Ignored, Ignored, OptionalDType dtype) {
                      return dequantize(x, Affine::perChannel(x, scales, zeros, axis), dtype);
                    });
  for (bool isSymmetric : {false, true})
    table.defineDense(space + (isSymmetric ? "choose_qparams_symmetric" : "choose_qparams") +
                          ".tensor",
                      [=](Tensor x, double least, double most, double leastScale, DType dtype) {
                        return chooseParameters(isSymmetric, x, least, most, leastScale, dtype);
                      });
}

} // namespace kiln::ts
