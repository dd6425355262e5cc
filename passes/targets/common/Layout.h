// What the targets share in turning matmuls and convolutions into `exec.row_matmul`.
#pragma once

#include "dialects/exec/Ops.h"
#include "passes/targets/common/ChannelsLast.h"

#include "llvm/Support/Error.h"

namespace kiln {

/// Records the target on a graph of core ops, or says why `pass` cannot lay `module` out.
mlir::LogicalResult adoptTarget(mlir::ModuleOp module, llvm::Expected<exec::Target> target,
                                llvm::StringRef pass);

/// Gives the op's result from operands that the target's kernels take, or the op's own.
using AdaptMatmul = llvm::function_ref<mlir::Value(Graph &, exec::RowMatmulOp)>;

/// Lowers every convolution and matmul, and moves the elementwise work that follows an anchor ahead
/// of its views, where it can be fused.
void layOut(mlir::func::FuncOp function, LowerConv lowerConv, AdaptMatmul adapt);

/// The cast joins the kernel that makes the tensor beneath the views.
mlir::Value castBeneathViews(Graph &graph, mlir::Value value, DType dtype);
/// The op's result from operands that have the dtype of its sums.
mlir::Value multiplyWidened(Graph &graph, exec::RowMatmulOp op);
/// Adds zeros to the last dimension, up to a multiple of `unit`.
mlir::Value padToMultiple(Graph &graph, mlir::Value value, int64_t unit);

/// The shape of the op's result, channels-last.
Shape channelsLastShape(ConvOp op);
/// `[N, output space..., window..., C]`, from a channels-last `input`.
mlir::Value windowsOf(Graph &graph, ConvOp op, mlir::Value input);
/// `[F, window..., C / groups]`.
mlir::Value channelsLastFilter(Graph &graph, ConvOp op);
/// The op's result, channels-last, from the two above. Where `joinsTaps`, neighbouring taps are
/// neighbours in memory too, and make one longer run.
mlir::Value multiplyWindows(Graph &graph, ConvOp op, mlir::Value windows, mlir::Value filter,
                            bool joinsTaps);

/// With one channel to a group there is nothing for a matmul to reuse.
bool isDepthwise(ConvOp op);
/// A reduction over `windows`, which have the result's dtype.
mlir::Value convolveDepthwise(Graph &graph, ConvOp op, mlir::Value windows);

} // namespace kiln
