// The modes that decided dtypes during an export. A file records only their effects.
#pragma once

#include "lib/Import/Export/Program.h"

namespace kiln::pt2 {

/// What `torch.get_default_dtype` was, as far as the graph shows.
DType defaultDTypeOf(const Graph &graph);

/// In a region with autocast on: the dtype that `node` gets its operand `tensor` as, if that is not
/// the tensor's own.
std::optional<DType> autocastDType(const Graph &graph, const Node &node, const Argument &tensor);

} // namespace kiln::pt2
