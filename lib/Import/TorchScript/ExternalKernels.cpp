#include "lib/Import/TorchScript/ExternalKernels.h"

#include "lib/Import/TorchScript/TorchModel.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/stack.h>

using c10::IValue;

namespace kiln {
namespace {

using Tensors = std::vector<at::Tensor>;

std::vector<kiln_tensor> viewsOf(const Tensors &tensors) {
  std::vector<kiln_tensor> views;
  for (const at::Tensor &tensor : tensors)
    views.push_back({tensor.data_ptr(), tensor.sizes().data(), static_cast<int32_t>(tensor.dim()),
                     static_cast<kiln_dtype>(toDType(tensor.scalar_type()).value())});
  return views;
}

Tensors run(const std::string &symbol, Tensors inputs, const Tensors &like) {
  kiln_kernel kernel = suppliedKernels() ? suppliedKernels()(symbol) : nullptr;
  if (!kernel)
    throw std::runtime_error("it needs the external kernel '" + symbol + "', from --kernels");
  for (at::Tensor &input : inputs)
    input = input.contiguous();
  Tensors outputs;
  for (const at::Tensor &each : like)
    outputs.push_back(at::empty(each.sizes(), each.scalar_type()));
  if (int32_t status =
          kernel(viewsOf(inputs).data(), inputs.size(), viewsOf(outputs).data(), outputs.size()))
    throw std::runtime_error("the external kernel '" + symbol + "' failed with status " +
                             std::to_string(status));
  return outputs;
}

c10::TypePtr withoutOptional(const c10::TypePtr &type) {
  return type->kind() == c10::TypeKind::OptionalType ? type->containedType(0) : type;
}

/// As lib/Plugin/Externs.cpp passes an argument.
void append(const IValue &value, const c10::TypePtr &declared, Tensors &inputs) {
  c10::TypePtr type = withoutOptional(declared);
  c10::TypePtr item = type->kind() == c10::TypeKind::ListType ? type->containedType(0) : type;
  std::optional<c10::ScalarType> number;
  if (item->kind() == c10::TypeKind::IntType || item->kind() == c10::TypeKind::SymIntType)
    number = c10::kLong;
  else if (item->kind() == c10::TypeKind::FloatType || item->kind() == c10::TypeKind::BoolType)
    number = item->kind() == c10::TypeKind::FloatType ? c10::kDouble : c10::kBool;

  if (value.isTensor()) {
    inputs.push_back(value.toTensor());
  } else if (value.isScalar()) {
    inputs.push_back(at::scalar_tensor(value.toScalar(), number.value_or(value.toScalar().type())));
  } else if (value.isNone() || (number && value.toListRef().empty())) {
    inputs.push_back(at::empty({0}, number.value_or(c10::kFloat)));
  } else {
    Tensors items;
    for (const IValue &each : value.toListRef())
      append(each, item, items);
    llvm::append_range(inputs, number ? Tensors{at::stack(items)} : items);
  }
}

} // namespace

void runExtern(torch::jit::Stack &stack) {
  std::vector<IValue> arguments = torch::jit::pop(stack, 3);
  stack.emplace_back(run(arguments[0].toStringRef(), arguments[1].toTensorVector(),
                         arguments[2].toTensorVector()));
}

void runExternOperator(const ExternOperator &added, const c10::FunctionSchema &schema,
                       torch::jit::Stack &stack) {
  std::vector<IValue> arguments = torch::jit::pop(stack, schema.arguments().size());
  Tensors inputs, like;
  for (auto [value, formal] : llvm::zip_equal(arguments, schema.arguments()))
    append(value, formal.type(), inputs);
  for (size_t position : added.like)
    like.push_back(arguments[position].toTensor());
  llvm::append_range(stack, run(added.symbol, inputs, like));
}

} // namespace kiln
