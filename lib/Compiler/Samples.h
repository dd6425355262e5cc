// The inputs that `--calibrate` is given. Failures are thrown.
#pragma once

#include "lib/Compiler/LoadedArtifact.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

/// One call of one method.
struct Sample {
  std::string file;
  size_t method;
  std::vector<HostTensor> inputs;

  /// `more` follow the inputs.
  std::vector<HostTensor> run(LoadedArtifact &artifact, llvm::ArrayRef<HostTensor> more = {}) const;
};

/// A file serves each method whose inputs it has.
std::vector<Sample> readSamples(mlir::ModuleOp module, llvm::ArrayRef<std::string> paths);

} // namespace kiln
