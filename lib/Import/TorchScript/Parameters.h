// Turns a model's tensors into `kiln.param` ops.
#pragma once

#include "lib/Import/ModuleBuilder.h"
#include "lib/Import/TorchScript/TorchModel.h"

namespace kiln {

/// An attribute of one module of the model.
using Slot = std::pair<const c10::ivalue::Object *, size_t>;

/// Why Kiln cannot hold a tensor, such as `Sparse`; or nothing.
std::optional<std::string> whyUnsupported(const at::Tensor &tensor);

/// The module tree's names, and its tensors.
class Parameters {
public:
  /// Declares every parameter and buffer, read or not.
  Parameters(const TorchModel &model, mlir::ModuleOp module);

  /// Such as `encoder.layer.0`; empty for the root.
  std::string pathOf(const c10::ivalue::Object *module) const;
  std::string pathOf(Slot slot) const;

  /// The op for a parameter or a buffer; else null.
  ParamOp find(Slot slot) const { return named.lookup(slot); }
  /// The op for a tensor outside the `state_dict`: one that `holder` has, or else a constant.
  ParamOp unnamed(const at::Tensor &tensor, std::optional<Slot> holder);
  /// Whether a write to `tensor` would show in a different tensor of the model.
  bool overlapsAnother(const at::Tensor &tensor) const;

  /// `wanted`, changed if a method, a parameter or an earlier caller has that name.
  std::string claimSymbol(const std::string &wanted) { return list.claimSymbol(wanted); }

private:
  struct View {
    at::Tensor tensor;
    mlir::DenseResourceElementsAttr data;
    ParamOp first;
  };

  void declareTree(const c10::ivalue::Object *module, const std::string &path);
  ParamOp declare(const at::Tensor &tensor, const std::string &name, bool isNamed, bool isBuffer);
  View &viewOf(const at::Tensor &tensor);
  mlir::DenseResourceElementsAttr makeResource(const at::Tensor &tensor, llvm::StringRef name);

  const TorchModel &model;
  ParameterList list;
  size_t constantCount = 0;
  std::map<const c10::ivalue::Object *, std::string> paths;
  llvm::DenseMap<Slot, ParamOp> named;
  /// The distinct tensors in each storage.
  std::map<const c10::StorageImpl *, std::deque<View>> views;
};

} // namespace kiln
