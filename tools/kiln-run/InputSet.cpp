#include "tools/kiln-run/InputSet.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/Execution/Inputs.h"

#include <algorithm>

namespace kiln::run {

using namespace runtime;

std::string listInputs(const manifest::MethodT &method) {
  std::string text;
  for (const auto &input : method.inputs)
    text += concat(text.empty() ? "" : ", ", quote(input->name), " (", formatType(*input), ")");
  return text;
}

InputSet InputSet::fromFile(const manifest::MethodT &method, const std::string &path) {
  InputSet set;
  set.file.emplace(path);
  std::vector<std::string> missing;
  auto find = [&](auto &input) { return set.file->findInput(input->name, method.inputs.size()); };
  for (const auto &input : method.inputs) {
    if (const TensorView *tensor = find(input))
      set.add(*tensor, input->written);
    else
      missing.push_back(input->name);
  }
  for (const NamedTensor &entry : set.file->tensors())
    if (std::ranges::none_of(method.inputs,
                             [&](auto &input) { return find(input) == &entry.tensor; }))
      set.unused.push_back(entry.name);
  if (missing.empty())
    return set;

  std::string hint = set.unused.empty() ? "" : "; it has " + quoteAll(set.unused);
  for (const std::string &name : set.unused)
    if (std::string suggestion = suggest(name, missing); !suggestion.empty())
      hint = concat("; it has ", quote(name), suggestion);
  throw Error(Cause::InvalidArgument, quote(path), " is missing the input ", quoteAll(missing),
              hint);
}

InputSet InputSet::zeros(const manifest::MethodT &method) {
  if (!method.sizes.empty())
    throw Error(Cause::InvalidArgument, "size ", quote(method.sizes.front()->name),
                " is chosen at run time, so --inputs is needed");
  InputSet set;
  for (const auto &input : method.inputs) {
    TensorView tensor{input->dtype, {}, nullptr};
    for (const auto &dim : input->shape)
      tensor.shape.push_back(dim->size);
    set.add(std::move(tensor), /*needsOwnMemory=*/true);
  }
  return set;
}

void InputSet::add(TensorView tensor, bool needsOwnMemory) {
  void *data = const_cast<void *>(tensor.data);
  if (needsOwnMemory) {
    const Mapping &own =
        memory.emplace_back(Mapping::allocate(*byteSize(tensor.dtype, tensor.shape)));
    if (tensor.data)
      std::ranges::copy(tensor.bytes(), own.data());
    data = own.data();
  }
  const std::vector<int64_t> &shape = shapes.emplace_back(std::move(tensor.shape));
  views.push_back({data, shape.data(), int32_t(shape.size()), kiln_dtype(tensor.dtype)});
}

} // namespace kiln::run
