#pragma once

#include "lib/Import/Export/Archive.h"
#include "lib/Import/ModuleBuilder.h"

namespace kiln::pt2 {

/// A `kiln.param` for each of the program's weights; null for a tensor that Kiln cannot hold.
std::vector<ParamOp> declareWeights(const std::shared_ptr<Archive> &archive, ParameterList &list);

} // namespace kiln::pt2
