// Finds the Python line that a node came from.
#pragma once

#include "lib/Import/TorchScript/Torch.h"

namespace kiln {

struct SourceLine {
  /// Null if the file does not say.
  mlir::FileLineColLoc location;
  /// Whether it is in PyTorch's own code, where the caller's line says more.
  bool isInTorch = false;
  /// Whether the node was recorded by the tracer.
  bool isTraced = false;
};

SourceLine sourceLineOf(const torch::jit::Node &node, mlir::MLIRContext *context);

} // namespace kiln
