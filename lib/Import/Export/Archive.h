// The zip archive that torch.export.save writes.
#pragma once

#include "lib/Import/Export/Program.h"
#include "lib/Import/Export/StoredTensor.h"
#include "lib/Runtime/Base/Mapping.h"

#include "llvm/Support/MemoryBuffer.h"

#include <list>

namespace kiln::pt2 {

/// Tensors point into it, so whatever holds one shares it.
struct Archive {
  Program program;
  /// By the module's name for them. Each lies within its storage.
  std::map<std::string, StoredTensor> tensors;

  std::unique_ptr<llvm::MemoryBuffer> file;
  std::vector<runtime::Mapping> inflated;
  std::list<std::vector<char>> decoded;
};

std::shared_ptr<Archive> readArchive(std::unique_ptr<llvm::MemoryBuffer> file);

/// The bytes of its storage that a tensor spans.
llvm::StringRef extentOf(const StoredTensor &tensor);

} // namespace kiln::pt2
