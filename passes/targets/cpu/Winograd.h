// 3x3 convolutions by Winograd's method: transforms on either side of a batch of matmuls.
#pragma once

#include "dialects/kiln/Graph.h"
#include "passes/targets/cpu/Dialect.h"

namespace kiln::cpu {

/// The size of tile that makes a convolution quickest, if any does.
std::optional<int64_t> chooseWinogradTile(ConvOp op, TargetAttr target);

/// `input` and the result are channels-last.
mlir::Value convolveByWinograd(Graph &graph, ConvOp op, mlir::Value input, int64_t tile);

} // namespace kiln::cpu
