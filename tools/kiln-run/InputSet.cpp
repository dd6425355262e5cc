#include "tools/kiln-run/InputSet.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/Execution/Inputs.h"

#include <algorithm>
#include <ranges>
#include <set>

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
  std::set<const TensorView *> used;
  for (size_t i = 0; i < method.inputs.size(); ++i) {
    const manifest::TensorT &input = *method.inputs[i];
    if (const TensorView *tensor = set.file->findInput(input.name, i, method.inputs.size())) {
      set.add(*tensor, input.written);
      used.insert(tensor);
    } else {
      missing.push_back(input.name);
    }
  }
  std::span<const NamedTensor> tensors = set.file->tensors();
  std::vector<std::string> names = set.file->names();
  for (size_t i = 0; i < names.size(); ++i)
    if (i >= tensors.size() || !used.contains(&tensors[i].tensor))
      set.unused.push_back(std::move(names[i]));
  if (missing.empty())
    return set;

  std::string hint = set.unused.empty() ? "" : "; it has " + quoteAll(set.unused);
  // Each suggestion compares one name with all those that are missing.
  constexpr size_t kMaxCompared = 64;
  for (const std::string &name : set.unused | std::views::take(kMaxCompared))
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
