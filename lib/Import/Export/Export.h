// Reads what torch.export saves, without LibTorch. Failures are thrown.
#pragma once

#include "lib/Import/Export/Archive.h"
#include "lib/Import/Export/Inputs.h"

namespace kiln::pt2 {

/// A file, with the options applied and its assumptions in its graph.
struct Export {
  Export(std::unique_ptr<llvm::MemoryBuffer> file, ImportOptions options,
         mlir::MLIRContext &context);

  mlir::OwningOpRef<mlir::ModuleOp> import() const;
  /// See `describeModel`.
  void describe(llvm::raw_ostream &out) const;

  mlir::FileLineColLoc location;
  std::shared_ptr<Archive> archive;
  std::vector<std::string> assumptions;
  Signature signature;
  /// With the file's bounds and default dtype.
  ImportOptions options;
};

} // namespace kiln::pt2
