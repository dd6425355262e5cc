#pragma once

#include "lib/Import/Torch.h"

namespace kiln {

/// Rewrites a method's graph, as `Reference::exposeSubmodules` describes.
std::vector<std::string> returnResultsOfSubmodules(torch::jit::Function &method);

} // namespace kiln
