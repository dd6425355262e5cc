#include "lib/Import/TorchScript/Parameters.h"

using namespace mlir;

namespace kiln {
namespace {

std::string join(const std::string &path, const std::string &name) {
  return path.empty() ? name : path + "." + name;
}

bool isSameView(const at::Tensor &a, const at::Tensor &b) {
  return a.scalar_type() == b.scalar_type() && a.storage_offset() == b.storage_offset() &&
         a.sizes() == b.sizes() && a.strides() == b.strides() && a.is_neg() == b.is_neg() &&
         a.is_conj() == b.is_conj();
}

/// The range of its storage's bytes that a tensor spans.
std::pair<int64_t, int64_t> extentOf(const at::Tensor &tensor) {
  if (tensor.numel() == 0)
    return {0, 0};
  int64_t end = tensor.storage_offset() + 1;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim)
    end += (tensor.size(dim) - 1) * tensor.stride(dim);
  return {tensor.storage_offset() * tensor.element_size(), end * tensor.element_size()};
}

} // namespace

std::optional<std::string> whyUnsupported(const at::Tensor &tensor) {
  if (!tensor.defined())
    return "Undefined";
  if (tensor.layout() != c10::kStrided || tensor.is_nested())
    return tensor.is_nested() ? "Nested" : c10::str(tensor.layout());
  if (!toDType(c10::toRealValueType(tensor.scalar_type())))
    return c10::toString(tensor.scalar_type());
  return std::nullopt;
}

Parameters::Parameters(const TorchModel &model, ModuleOp module) : model(model), list(module) {
  for (const std::string &method : model.methodNames())
    list.claimSymbol(method);
  declareTree(model.root()._ivalue().get(), "");
}

// In `state_dict` order: parameters, buffers, then submodules.
void Parameters::declareTree(const c10::ivalue::Object *object, const std::string &path) {
  paths.emplace(object, path);
  c10::ClassTypePtr type = object->type();
  for (bool buffers : {false, true}) {
    for (auto [i, value] : llvm::enumerate(object->slots())) {
      if ((buffers ? type->is_buffer(i) : type->is_parameter(i)) && value.isTensor() &&
          !whyUnsupported(value.toTensor()))
        named.try_emplace({object, i},
                          declare(value.toTensor(), join(path, type->getAttributeName(i)),
                                  /*isNamed=*/true, buffers));
    }
  }
  for (auto [i, value] : llvm::enumerate(object->slots())) {
    if (value.isModule())
      declareTree(&value.toObjectRef(), join(path, type->getAttributeName(i)));
    else if (value.isTensor() && !whyUnsupported(value.toTensor()))
      viewOf(value.toTensor());
  }
}

std::string Parameters::pathOf(const c10::ivalue::Object *object) const {
  auto found = paths.find(object);
  return found == paths.end() ? "" : found->second;
}

std::string Parameters::pathOf(Slot slot) const {
  return join(pathOf(slot.first), slot.first->type()->getAttributeName(slot.second));
}

Parameters::View &Parameters::viewOf(const at::Tensor &tensor) {
  std::deque<View> &known = views[tensor.storage().unsafeGetStorageImpl()];
  auto found = llvm::find_if(known, [&](View &view) { return isSameView(view.tensor, tensor); });
  return found == known.end() ? known.emplace_back(View{tensor}) : *found;
}

bool Parameters::overlapsAnother(const at::Tensor &tensor) const {
  auto found = views.find(tensor.storage().unsafeGetStorageImpl());
  return found != views.end() && llvm::any_of(found->second, [&](const View &view) {
           auto [begin, end] = extentOf(tensor);
           auto [otherBegin, otherEnd] = extentOf(view.tensor);
           return !isSameView(view.tensor, tensor) && begin < otherEnd && otherBegin < end;
         });
}

ParamOp Parameters::unnamed(const at::Tensor &tensor, std::optional<Slot> holder) {
  if (ParamOp known = viewOf(tensor).first)
    return known;
  return declare(tensor, holder ? pathOf(*holder) : "constant." + std::to_string(constantCount++),
                 /*isNamed=*/false, /*isBuffer=*/holder.has_value());
}

DenseResourceElementsAttr Parameters::makeResource(const at::Tensor &tensor, StringRef name) {
  if (tensor.is_meta())
    throw ImportError("'" + name + "' is on the meta device, so the file has no values for it");
  if (std::cmp_greater(extentOf(tensor).second, tensor.storage().nbytes()))
    throwDamaged("'" + name + "' reaches beyond its storage");
  // Only a strided view is copied.
  at::Tensor dense = tensor.detach().resolve_neg().resolve_conj().contiguous();
  if (dense.is_complex())
    dense = at::view_as_real(dense);
  ArrayRef<char> bytes(static_cast<const char *>(dense.const_data_ptr()), dense.nbytes());
  // A flatbuffer file's tensors point into memory that its root module owns.
  auto keepAlive = [dense, root = model.root()](void *, size_t, size_t) {};

  return list.makeData(
      name, {dense.sizes().data(), dense.sizes().size()}, *toDType(dense.scalar_type()),
      UnmanagedAsmResourceBlob::allocateWithAlign(bytes, dense.element_size(), keepAlive));
}

ParamOp Parameters::declare(const at::Tensor &tensor, const std::string &name, bool isNamed,
                            bool isBuffer) {
  View &view = viewOf(tensor);
  if (!view.data)
    view.data = makeResource(tensor, name);
  ParamOp param = list.add(name, view.data, {isNamed, isBuffer, tensor.is_contiguous()});
  if (!view.first)
    view.first = param;
  return param;
}

} // namespace kiln
