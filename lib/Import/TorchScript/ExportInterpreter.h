// Runs an exported graph node by node, with LibTorch's own schemas, defaults and autocast.
#pragma once

#include "lib/Import/Export/Program.h"
#include "lib/Import/TorchScript/Torch.h"

namespace kiln::pt2 {

using Environment = llvm::StringMap<c10::IValue>;

/// `environment` has the graph's inputs. Gives the values of `wanted`.
std::vector<c10::IValue> interpret(const Graph &graph, Environment environment,
                                   llvm::ArrayRef<Argument> wanted);

} // namespace kiln::pt2
