// The library that uses LibTorch is loaded only when a job needs it, so the tools run without.
#pragma once

#include "lib/Import/ModelFormat.h"
#include "lib/Import/Reference.h"

namespace kiln {

/// Failures are thrown.
class LibTorch {
public:
  /// `job`, such as `reading TorchScript`, names what needs it if it cannot be loaded.
  static const LibTorch &load(llvm::StringRef job);
  virtual ~LibTorch() = default;

  virtual mlir::OwningOpRef<mlir::ModuleOp> importScript(llvm::StringRef path, ModelFormat format,
                                                         const ImportOptions &options,
                                                         mlir::MLIRContext &context) const = 0;
  virtual void describeScript(llvm::StringRef path, ModelFormat format, mlir::MLIRContext &context,
                              llvm::raw_ostream &out) const = 0;
  virtual std::unique_ptr<Reference> reference(llvm::StringRef path, const ImportOptions &options,
                                               mlir::MLIRContext &context) const = 0;
};

extern "C" const LibTorch *kilnLibTorch();

} // namespace kiln
