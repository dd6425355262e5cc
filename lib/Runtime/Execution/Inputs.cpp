#include "lib/Runtime/Execution/Inputs.h"

#include "lib/Runtime/Artifact/SizeExpression.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"

#include <algorithm>

namespace kiln::runtime {

using manifest::DType;

static_assert(KILN_BOOL == int(DType::Bool) && KILN_I64 == int(DType::I64) &&
              KILN_BF16 == int(DType::BF16) && KILN_F64 == int(DType::MAX));

template <typename... Parts>
[[noreturn]] static void reject(const Parts &...parts) {
  throw Error(Cause::InvalidArgument, parts...);
}

static bool intersect(Bytes left, Bytes right) {
  std::less<const std::byte *> before;
  return !left.empty() && !right.empty() && before(left.data(), right.data() + right.size()) &&
         before(right.data(), left.data() + left.size());
}

Bytes checkedBytes(const kiln_tensor &tensor, const char *role, std::string_view name) {
  auto refuse = [&](const auto &...problem) { reject(role, " ", quote(name), " ", problem...); };
  if (tensor.dtype < KILN_BOOL || tensor.dtype > KILN_F64)
    refuse("has the unknown dtype ", tensor.dtype);
  if (size_t(tensor.rank) > kMaxRank)
    refuse("has rank ", tensor.rank, ", outside 0 to ", kMaxRank);
  if (tensor.rank && !tensor.shape)
    refuse("has a null shape");
  std::optional<size_t> size = byteSize(DType(tensor.dtype), shapeOf(tensor));
  if (!size)
    refuse("has the impossible shape ", formatShape(shapeOf(tensor)));
  if (*size && !tensor.data)
    refuse("has null data");
  if (*size && reinterpret_cast<uintptr_t>(tensor.data) % dtypeSize(DType(tensor.dtype)))
    refuse("is not aligned for its elements");
  return {static_cast<const std::byte *>(tensor.data), *size};
}

std::string formatType(const manifest::TensorT &tensor) {
  std::string sizes;
  for (const auto &dim : tensor.shape)
    sizes += (sizes.empty() ? "" : ", ") +
             (dim->expression.empty() ? concat(dim->size) : dim->expression);
  return concat(dtypeName(tensor.dtype), "[", sizes, "]");
}

static void checkType(const manifest::TensorT &expected, const kiln_tensor &given) {
  auto fits = [](const auto &dim, int64_t size) {
    return !dim->expression.empty() || dim->size == size;
  };
  bool rightDType = DType(given.dtype) == expected.dtype;
  if (!rightDType || !std::ranges::equal(expected.shape, shapeOf(given), fits))
    reject("input ", quote(expected.name), " has the wrong ", rightDType ? "shape" : "dtype",
           ": expected ", formatType(expected), ", got ",
           formatType(DType(given.dtype), shapeOf(given)));
}

static void checkComputedSizes(const manifest::MethodT &method, const manifest::TensorT &expected,
                               const kiln_tensor &given, std::span<const int64_t> values) {
  for (size_t axis = 0; axis < expected.shape.size(); ++axis) {
    const manifest::DimT &dim = *expected.shape[axis];
    if (!isComputed(dim))
      continue;
    std::optional<int64_t> size = evaluateSize(dim, method, values);
    if (size == given.shape[axis])
      continue;
    std::string named;
    for (size_t i = 0; i < values.size(); ++i)
      named += concat(i ? ", " : "", method.sizes[i]->name, "=", values[i]);
    reject("input ", quote(expected.name), " has size ", given.shape[axis], " in dimension ", axis,
           ", but ", dim.expression, " is ", size ? concat(*size) : "too large", " at ", named);
  }
}

void CheckedInputs::assign(const manifest::MethodT &method, std::span<const kiln_tensor> tensors) {
  if (tensors.size() != method.inputs.size())
    reject(quote(method.name), " takes ", method.inputs.size(),
           method.inputs.size() == 1 ? " input" : " inputs", ", but got ", tensors.size());
  pointers.clear();
  extents.clear();
  sizeValues.resize(method.sizes.size());
  sizeSetters.assign(method.sizes.size(), std::nullopt);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const manifest::TensorT &expected = *method.inputs[i];
    Bytes extent = extents.emplace_back(checkedBytes(tensors[i], "input", expected.name));
    // Generated code may take it that no pointer is null.
    static std::max_align_t nothing;
    pointers.push_back(extent.empty() ? &nothing : tensors[i].data);
    checkType(expected, tensors[i]);
    for (size_t axis = 0; axis < expected.shape.size(); ++axis)
      if (const auto &dim = *expected.shape[axis]; !dim.expression.empty() && !isComputed(dim))
        bindSize(method, i, dim.expression, tensors[i].shape[axis]);
  }
  for (size_t i = 0; i < tensors.size(); ++i)
    checkComputedSizes(method, *method.inputs[i], tensors[i], sizeValues);
  checkWrites(method);
}

void CheckedInputs::bindSize(const manifest::MethodT &method, size_t input, const std::string &name,
                             int64_t value) {
  auto found = std::ranges::find_if(method.sizes, [&](auto &size) { return size->name == name; });
  const manifest::NamedSizeT &size = **found;
  size_t index = found - method.sizes.begin();
  auto inInput = [&](size_t i) { return " in input " + quote(method.inputs[i]->name); };
  if (sizeSetters[index] && sizeValues[index] != value)
    reject("size ", quote(name), " is ", sizeValues[index], inInput(*sizeSetters[index]), ", but ",
           value, inInput(input));
  if (value < size.min || value > size.max)
    reject("size ", quote(name), " is ", value, inInput(input), ", outside its bounds ", size.min,
           "..", size.max);
  sizeValues[index] = value;
  sizeSetters[index] = input;
}

/// The compiler takes inputs to be distinct, which only matters once one is written to.
void CheckedInputs::checkWrites(const manifest::MethodT &method) const {
  for (size_t i = 0; i < extents.size(); ++i) {
    if (!method.inputs[i]->written)
      continue;
    for (size_t other = 0; other < extents.size(); ++other)
      if (other != i && intersect(extents[i], extents[other]))
        reject("the model writes to input ", quote(method.inputs[i]->name),
               ", which shares memory with input ", quote(method.inputs[other]->name));
  }
}

bool CheckedInputs::overlap(Bytes memory) const {
  return std::ranges::any_of(extents, [&](Bytes extent) { return intersect(extent, memory); });
}

} // namespace kiln::runtime
