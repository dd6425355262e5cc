#pragma once

#include "lib/Import/TorchScript/Torch.h"

namespace kiln {

/// The attribute in which a node keeps the path of the module that it was inlined from.
c10::Symbol modulePathAttribute();

/// Rewrites a method's graph, as `Reference::exposeSubmodules` describes.
std::vector<std::string> returnResultsOfSubmodules(torch::jit::Function &method);

} // namespace kiln
