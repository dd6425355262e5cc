// What the back ends share in turning matmuls and convolutions into `kiln.packed_matmul`.
#pragma once

#include "passes/kernels/ChannelsLast.h"

namespace kiln {

using LowerMatmul = llvm::function_ref<mlir::Value(Graph &, MatmulOp)>;

/// Lowers every convolution and matmul, and moves the elementwise work that follows an anchor ahead
/// of its views, where it can be fused.
void layOut(mlir::func::FuncOp function, LowerConv lowerConv, LowerMatmul lowerMatmul);

/// The shape of the op's result, channels-last.
Shape channelsLastShape(ConvOp op);
/// `[N, output space..., window..., C]`, from a channels-last `input`.
mlir::Value windowsOf(Graph &graph, ConvOp op, mlir::Value input);
/// `[window..., C / groups, F]`.
mlir::Value tapsOf(Graph &graph, mlir::Value filter);

/// With one channel to a group there is nothing for a matmul to reuse.
bool isDepthwise(ConvOp op);
/// A reduction over `windows`, which have the result's dtype.
mlir::Value convolveDepthwise(Graph &graph, ConvOp op, mlir::Value windows);

} // namespace kiln
