#pragma once

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>

namespace kiln {

enum class ModelFormat : uint8_t { TorchScriptZip, TorchScriptFlatbuffer, Export, IR };

/// Tells a model file's format from its contents, and verifies TorchScript's checksums. The error
/// continues a sentence that starts with the file's name: what it is, and what to do about it.
llvm::Expected<ModelFormat> identifyModel(llvm::StringRef contents);

} // namespace kiln
