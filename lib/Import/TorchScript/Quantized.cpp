#include "lib/Import/TorchScript/Quantized.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

using c10::IValue;
using llvm::StringRef;

namespace kiln {
namespace {

IValue run(const IValue &object, const std::string &method) {
  return torch::jit::Object(object.toObject()).get_method(method)({});
}

/// The integers, and the scales and zero points that broadcast to them. None stands for zeros.
IValue unpackWeight(const at::Tensor &weight) {
  if (!weight.is_quantized())
    return weight;
  at::Tensor integers = weight.int_repr().contiguous();
  std::vector<int64_t> shape(weight.dim(), 1);
  bool isPerChannel = weight.qscheme() != c10::kPerTensorAffine;
  if (isPerChannel)
    shape[weight.q_per_channel_axis()] = -1;
  at::Tensor scales = isPerChannel ? weight.q_per_channel_scales()
                                   : integers.new_full({1}, weight.q_scale(), c10::kDouble);
  at::Tensor zeros = isPerChannel ? weight.q_per_channel_zero_points()
                                  : integers.new_full({1}, weight.q_zero_point());
  IValue zeroPoints =
      zeros.any().item<bool>() ? zeros.to(integers.scalar_type()).reshape(shape) : IValue();
  return c10::ivalue::Tuple::create({integers, scales.to(c10::kFloat).reshape(shape), zeroPoints});
}

/// The weight and the bias.
std::vector<IValue> unpackLayer(const IValue &object) {
  std::vector<IValue> items = run(object, "unpack").toTupleRef().elements().vec();
  items[0] = unpackWeight(items[0].toTensor());
  return items;
}

/// The two weights, the two biases, and whether activations get 7 bits; or None for floats.
std::optional<IValue> unpackCell(const IValue &object) {
  IValue state = run(object, "__getstate__");
  const auto &fields = state.toTupleRef().elements();
  bool isDynamic = fields[0].toStringRef() == "quantized_dynamic";
  if (!isDynamic && fields[0].toStringRef() != "quantized_fp16")
    return std::nullopt;
  std::vector<IValue> input = unpackLayer(fields[4].toListRef()[0]);
  std::vector<IValue> hidden = unpackLayer(fields[4].toListRef()[1]);
  std::vector<int64_t> flags = fields[3].toIntVector();
  IValue reducesRange = isDynamic ? IValue(!flags.empty() && flags[0] != 0) : IValue();
  return c10::ivalue::Tuple::create({input[0], hidden[0], input[1], hidden[1], reducesRange});
}

/// The rows as `embedding_bag_byte_prepack` or `embedding_bag_4bit_prepack` would make them.
at::Tensor unpackTable(const IValue &object) {
  at::Tensor table = run(object, "unpack").toTensor();
  bool hasBytes = table.scalar_type() == c10::kQUInt8;
  at::Tensor scales = table.q_per_channel_scales().to(c10::kFloat);
  at::Tensor offsets = table.q_per_channel_zero_points().to(c10::kFloat).mul(scales).neg();
  at::Tensor parameters = at::stack({scales, offsets}, 1).to(hasBytes ? c10::kFloat : c10::kHalf);
  return at::cat({table.int_repr().reshape({table.size(0), -1}), parameters.view(c10::kByte)}, 1);
}

} // namespace

std::optional<IValue> unpackParameters(const IValue &object) {
  std::string name = object.toObjectRef().type()->name()->qualifiedName();
  StringRef type = name;
  if (!type.consume_front("__torch__.torch.classes."))
    return std::nullopt;
  if (type == "rnn.CellParamsBase")
    return unpackCell(object);
  if (type.starts_with("xnnpack.") && type.ends_with("OpContext"))
    return run(object, "__getstate__");
  if (type == "quantized.EmbeddingPackedParamsBase")
    return unpackTable(object);
  if (type == "quantized.LinearPackedParamsBase")
    return c10::ivalue::Tuple::create(unpackLayer(object));
  if (type != "quantized.Conv2dPackedParamsBase" && type != "quantized.Conv3dPackedParamsBase")
    return std::nullopt;
  std::vector<IValue> items = unpackLayer(object);
  for (const char *option :
       {"stride", "padding", "dilation", "transpose", "output_padding", "groups"})
    items.push_back(run(object, option));
  return c10::ivalue::Tuple::create(items);
}

} // namespace kiln
