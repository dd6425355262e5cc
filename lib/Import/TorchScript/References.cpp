#include "lib/Import/TorchScript/References.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/scalar_tensor.h>
#include <c10/core/DefaultDtype.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/runtime/print_handler.h>

namespace jit = torch::jit;

namespace kiln {
namespace {

/// The model may keep what it is given, so only a copy is safe.
at::Tensor copyOf(const runtime::TensorView &view, DType dtype) {
  return at::from_blob(const_cast<void *>(view.data), view.shape, toScalarType(dtype)).clone();
}

at::Tensor nudged(const at::Tensor &tensor, int direction) {
  if (direction == 0 || !tensor.is_floating_point())
    return tensor;
  c10::ScalarType type = tensor.scalar_type();
  double reach = type == c10::kBFloat16 ? 0x1p-7 : type == c10::kHalf ? 0x1p-10 : 0x1p-17;
  at::Tensor noise = at::rand(tensor.sizes(), at::detail::createCPUGenerator(), c10::kDouble);
  return tensor.mul(noise.sub_(0.5).mul_(2 * reach * direction).add_(1)).to(type);
}

/// A search would repeat each warning many times, for inputs that the user never gave.
struct IgnoreWarnings : c10::WarningHandler {
  void process(const c10::Warning &) override {}
};

void flatten(const c10::IValue &value, std::vector<at::Tensor> &leaves) {
  if (value.isTensor())
    leaves.push_back(value.toTensor());
  else if (value.isScalar())
    leaves.push_back(at::scalar_tensor(value.toScalar(), value.toScalar().type()));
  else if (value.isTuple())
    for (const c10::IValue &item : value.toTupleRef().elements())
      flatten(item, leaves);
  else if (value.isList())
    for (const c10::IValue &item : value.toListRef())
      flatten(item, leaves);
  else if (value.isObject())
    for (const c10::IValue &item : value.toObjectRef().slots())
      flatten(item, leaves);
  else if (value.isGenericDict())
    for (const auto &entry : value.toGenericDict())
      flatten(entry.value(), leaves);
}

} // namespace

TorchReference::TorchReference() {
  jit::setPrintHandler([](const std::string &) {});
  // Otherwise threads race where indices repeat.
  at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/true);
  at::globalContext().setDeterministicFillUninitializedMemory(false);
}

void TorchReference::run(size_t method, llvm::ArrayRef<runtime::TensorView> inputs,
                         llvm::function_ref<void(const runtime::TensorView &)> receive) {
  at::NoGradGuard noGradients;
  jit::GraphOptimizerEnabledGuard asWritten(false);
  c10::set_default_dtype(
      c10::scalarTypeToTypeMeta(toScalarType(options().defaultDType.value_or(DType::F32))));
  IgnoreWarnings ignore;
  c10::WarningUtils::WarningHandlerGuard quiet(&ignore);
  std::vector<at::Tensor> results, given;
  try {
    std::vector<c10::IValue> values;
    for (auto [input, view] : llvm::zip_equal(inputsOf(method), inputs)) {
      at::Tensor tensor = nudged(copyOf(view, input.dtype), nudgeOfInputs);
      values.push_back(input.scalarKind.empty() ? c10::IValue(tensor) : tensor.item());
      // An alias sees a write to the elements, but not a change of shape.
      given.push_back(tensor.alias());
    }
    flatten(call(method, values), results);
  } catch (const std::exception &error) {
    std::string message = messageOf(error);
    // The cause follows a long traceback.
    llvm::StringRef text = llvm::StringRef(message).rtrim();
    throw ImportError(text.contains('\n') ? text.rsplit('\n').second : text);
  }
  for (const at::Tensor &result : llvm::concat<at::Tensor>(results, given)) {
    at::Tensor dense = result.contiguous();
    std::optional<DType> dtype = toDType(dense.scalar_type());
    if (!dtype)
      throw ImportError("an output has a dtype that Kiln lacks");
    receive({static_cast<manifest::DType>(*dtype), dense.sizes().vec(), dense.const_data_ptr()});
  }
}

void TorchReference::nudge(int direction) {
  at::NoGradGuard noGradients;
  nudgeOfInputs = direction;
  for (const at::Tensor &parameter : parameters())
    parameter.set_data(nudged(parameter, direction));
}

} // namespace kiln
