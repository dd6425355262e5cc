// Checks what a caller passes before generated code sees it.
#pragma once

#include "kiln/runtime.h"
#include "lib/Runtime/Base/TensorView.h"

namespace kiln::runtime {

inline std::span<const int64_t> shapeOf(const kiln_tensor &tensor) {
  return {tensor.shape, size_t(tensor.rank)};
}

inline TensorView viewOf(const kiln_tensor &tensor) {
  return {manifest::DType(tensor.dtype), {tensor.shape, tensor.shape + tensor.rank}, tensor.data};
}

/// Throws unless `tensor` is well formed. Messages call it `role 'name'`.
Bytes checkedBytes(const kiln_tensor &tensor, const char *role, std::string_view name);

/// `i64[batch, 128]`.
std::string formatType(const manifest::TensorT &tensor);

/// A method's inputs, as its entry point takes them. Reusing one saves allocations.
class CheckedInputs {
public:
  /// Throws unless `tensors` suit `method`.
  void assign(const manifest::MethodT &method, std::span<const kiln_tensor> tensors);

  void *const *addresses() const { return pointers.data(); }
  std::span<const Bytes> memory() const { return extents; }
  /// The values of the method's named sizes.
  const int64_t *sizes() const { return sizeValues.data(); }
  bool overlap(Bytes memory) const;

private:
  void bindSize(const manifest::MethodT &method, size_t input, const std::string &name,
                int64_t value);
  void checkWrites(const manifest::MethodT &method) const;

  std::vector<void *> pointers;
  std::vector<Bytes> extents;
  std::vector<int64_t> sizeValues;
  /// For each named size, the input that set it.
  std::vector<std::optional<size_t>> sizeSetters;
};

} // namespace kiln::runtime
