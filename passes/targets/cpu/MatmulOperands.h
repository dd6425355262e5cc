// Brings a matmul's operands to dtypes and lengths that the CPU's microkernels take.
#pragma once

#include "dialects/kiln/Graph.h"
#include "passes/targets/cpu/Dialect.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace kiln::cpu {

/// The op's result, which is its own if nothing needs to change.
mlir::Value adaptMatmul(Graph &graph, exec::RowMatmulOp op, TargetAttr target);

/// What the runs of a matmul or a convolution should be a multiple of.
int64_t runMultiple(mlir::Operation *op, TargetAttr target);

/// Has `kiln.quantize_rows` write words where only words are read.
void widenQuantizedRows(mlir::func::FuncOp function);

} // namespace kiln::cpu
