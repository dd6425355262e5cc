// What a file says of a method's arguments.
#pragma once

#include "lib/Import/ImportOptions.h"
#include "lib/Import/TorchScript/TorchModel.h"

namespace kiln {

/// The inputs that the file recorded for a method, named after its arguments.
std::vector<InputSpec> recordedInputs(const TorchModel &model, const std::string &method);

/// A method's arguments other than `self`.
llvm::ArrayRef<c10::Argument> parametersOf(const torch::jit::Function &method);

/// Such as `forward(x: Tensor, scale: float = 1.)`.
std::string signatureOf(const torch::jit::Function &method);

using Fields = std::vector<std::pair<std::string, c10::TypePtr>>;
/// The items of a tuple, or the attributes of a scripted class, by their names in a path.
std::optional<Fields> fieldsOf(const c10::TypePtr &type);

/// What the item at `index` is called in a path: its field name, else its index.
std::string itemName(const c10::TupleType &tuple, size_t index);

} // namespace kiln
