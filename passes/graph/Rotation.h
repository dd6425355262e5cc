#pragma once

#include "dialects/kiln/Graph.h"

namespace kiln {

/// The rotation of `kiln.quantize_rows`, as a matmul. It is its own inverse. `rows` are `f32`, and
/// whole blocks.
mlir::Value rotateBlocks(Graph &graph, mlir::Value rows, int64_t block);

} // namespace kiln
