#pragma once

#include "dialects/kiln/DType.h"
#include "lib/Import/Error.h"
#include "lib/Import/ModelFormat.h"
#include "lib/Import/TorchScript/Torch.h"

#include <map>

namespace kiln {

/// A TorchScript file, as LibTorch loads it.
class TorchModel {
public:
  TorchModel(llvm::StringRef path, ModelFormat kind);

  const torch::jit::Module &root() const { return module; }
  std::vector<std::string> methodNames() const;
  /// If there is no such method, the error lists those that there are.
  torch::jit::Function &method(const std::string &name) const;
  /// The arguments that a method was traced with, as tensors without data; or none.
  llvm::ArrayRef<c10::IValue> recordedArguments(const std::string &method) const;

private:
  void readRecordedArguments(const std::string &path);

  torch::jit::Module module;
  std::map<std::string, std::vector<c10::IValue>> recorded;
};

std::optional<DType> toDType(c10::ScalarType type);
c10::ScalarType toScalarType(DType dtype);

/// An exception's message, without LibTorch's stack trace.
std::string messageOf(const std::exception &error);

} // namespace kiln
