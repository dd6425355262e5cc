// Matmuls and convolutions in the forms that the CPU's kernels take.
#pragma once

#include "dialects/kiln/Graph.h"
#include "passes/cpu/Target.h"

namespace kiln::cpu {

mlir::Value lowerMatmul(Graph &graph, MatmulOp op, const Target &target);

/// `input` and the result are channels-last.
mlir::Value lowerConv(Graph &graph, ConvOp op, mlir::Value input, const Target &target);

} // namespace kiln::cpu
