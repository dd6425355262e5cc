#include "lib/Import/TorchScript/PythonOperators.h"

#include "lib/Import/Error.h"

#include "llvm/ADT/StringSwitch.h"

#include <ATen/ScalarOps.h>

#include <cmath>

using c10::IValue;

namespace kiln::pt2 {
namespace {

using Values = std::vector<IValue>;

c10::Scalar numberIn(const IValue &value) {
  return value.isTensor() ? value.toTensor().item() : value.toScalar();
}

Values assume(const Values &arguments) {
  llvm::StringRef message = arguments[1].toStringRef();
  if (!numberIn(arguments[0]).toBool())
    throw ImportError(message.split(", but ").first);
  return {};
}

Values power(const Values &arguments) {
  double result = std::pow(numberIn(arguments[0]).toDouble(), numberIn(arguments[1]).toDouble());
  bool isWhole = arguments[0].isInt() && arguments[1].isInt() && arguments[1].toInt() >= 0;
  return {isWhole ? IValue(static_cast<int64_t>(result)) : IValue(result)};
}

/// The scale or the zero point, which is argument `index`, such that it broadcasts.
at::Tensor parameterOf(const Values &arguments, size_t index, bool isPerChannel) {
  if (!isPerChannel || arguments[index].isNone())
    return at::native::wrapped_scalar_tensor(
        arguments[index].isNone() ? 0 : numberIn(arguments[index]));
  std::vector<int64_t> shape(arguments[0].toTensor().dim(), 1);
  shape[c10::maybe_wrap_dim(arguments[3].toInt(), std::ssize(shape))] = -1;
  return arguments[index].toTensor().view(shape);
}

template <bool IsPerChannel>
Values quantize(const Values &arguments) {
  at::Tensor scale = parameterOf(arguments, 1, IsPerChannel);
  at::Tensor steps = arguments[0].toTensor().to(c10::kFloat).mul(scale.reciprocal()).round();
  llvm::ArrayRef<IValue> limits = llvm::ArrayRef(arguments).take_back(3);
  return {steps.add(parameterOf(arguments, 2, IsPerChannel))
              .clamp(numberIn(limits[0]), numberIn(limits[1]))
              .to(limits[2].toScalarType())};
}

template <bool IsPerChannel>
Values dequantize(const Values &arguments) {
  c10::ScalarType dtype = arguments.back().toOptional<c10::ScalarType>().value_or(c10::kFloat);
  at::Tensor steps = arguments[0].toTensor().to(dtype).sub(parameterOf(arguments, 2, IsPerChannel));
  return {steps.mul(parameterOf(arguments, 1, IsPerChannel)).to(dtype)};
}

template <bool IsSymmetric>
Values chooseParameters(const Values &arguments) {
  const at::Tensor &input = arguments[0].toTensor();
  int64_t least = arguments[1].toInt(), most = arguments[2].toInt();
  at::Tensor low = input.min().clamp_max(0).reshape({1}), high = input.max().clamp_min(0);
  at::Tensor width = IsSymmetric ? high.maximum(low.neg()).mul(2) : high.sub(low);
  at::Tensor scale = width.div(most - least).to(c10::kFloat).clamp_min(arguments[3].toDouble());
  at::Tensor zero = low.div(scale).round().neg().add(least).clamp(least, most);
  if (IsSymmetric)
    zero.fill_(arguments[4].toScalarType() == c10::kByte ? 128 : 0);
  return {scale.to(c10::kDouble), zero.to(c10::kLong)};
}

} // namespace

PythonOperator findPythonOperator(llvm::StringRef callee) {
  if (callee.consume_front("quantized_decomposed::"))
    return llvm::StringSwitch<PythonOperator>(callee.split('.').first)
        .Case("quantize_per_tensor", quantize<false>)
        .Case("quantize_per_channel", quantize<true>)
        .Case("dequantize_per_tensor", dequantize<false>)
        .Case("dequantize_per_channel", dequantize<true>)
        .Case("choose_qparams", chooseParameters<false>)
        .Case("choose_qparams_symmetric", chooseParameters<true>)
        .Default(nullptr);
  return llvm::StringSwitch<PythonOperator>(callee)
      .Case("kiln::assume", assume)
      .Case("kiln::if_else", [](const Values &x) { return Values{x[x[0].toBool() ? 1 : 2]}; })
      .Case("kiln::round_to_int",
            [](const Values &x) { return Values{int64_t{std::llrint(numberIn(x[0]).toDouble())}}; })
      .Case("aten::pow.int_to_int", power)
      // It would compare devices and strides too, which are not those of the export.
      .Case("aten::_assert_tensor_metadata", [](const Values &) { return Values(); })
      .Default(nullptr);
}

} // namespace kiln::pt2
