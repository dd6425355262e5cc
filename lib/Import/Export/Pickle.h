// Before torch 2.9, a file keeps its weights as torch.save does.
#pragma once

#include "lib/Import/Export/StoredTensor.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <map>

namespace kiln::pt2 {

/// Reads a dict of tensors as data: nothing that the pickle names is imported or called. One tensor
/// on its own has an empty name. `storage` gives the bytes that have a key.
std::map<std::string, StoredTensor>
readPickledTensors(llvm::StringRef pickle,
                   llvm::function_ref<llvm::StringRef(llvm::StringRef key)> storage);

} // namespace kiln::pt2
