// Matches the user's inputs and constants to a method's arguments.
#pragma once

#include "lib/Import/ImportOptions.h"
#include "lib/Import/ModuleBuilder.h"
#include "lib/Import/TorchScript/TorchModel.h"

namespace kiln {

/// How to make an argument, or an item of one.
struct Argument {
  enum class Kind : uint8_t { Input, Constant, Tuple, List, Dict, Object, Unknown };

  Kind kind;
  /// An index into the method's inputs.
  size_t input = 0;
  c10::IValue constant;
  std::vector<Argument> items;
  /// A dict's keys.
  std::vector<c10::IValue> keys;
  c10::TupleTypePtr tupleType;
  /// An object has an item for each attribute.
  c10::ClassTypePtr classType;
};

struct BoundMethod {
  std::string name;
  torch::jit::Function *function;
  std::vector<BoundInput> inputs;
  /// Without `self`.
  std::vector<Argument> arguments;
};

/// Binds each method that `options` names. Warnings go to `context`.
std::vector<BoundMethod> bindMethods(const TorchModel &model, const ImportOptions &options,
                                     mlir::MLIRContext &context);

} // namespace kiln
