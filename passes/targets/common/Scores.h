#pragma once

#include "dialects/kiln/EachElement.h"
#include "passes/targets/common/RowArithmetic.h"

namespace kiln {

/// Builds what an attention takes the softmax of.
inline EachElement buildScores(Graph &graph, AttentionOp op) {
  EachElement products{&graph, graph.matmul(op.getQuery(), graph.transpose(op.getKey()))};
  return rows::score<EachElement>(op, products, [&] { return EachElement{&graph, op.getBias()}; });
}

} // namespace kiln
