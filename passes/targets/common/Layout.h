// What the targets share in turning matmuls and convolutions into `exec.row_matmul`.
#pragma once

#include "dialects/exec/Ops.h"
#include "passes/targets/common/ChannelsLast.h"

#include "llvm/Support/Error.h"

namespace kiln {

/// Records the target on a graph of core ops, or says why `pass` cannot lay `module` out.
mlir::LogicalResult adoptTarget(mlir::ModuleOp module, llvm::Expected<exec::Target> target,
                                llvm::StringRef pass);

/// Changes a matmul's left operand, or gives it back as it is.
using PrepareLhs = llvm::function_ref<mlir::Value(Graph &, mlir::Value)>;

/// Lowers every convolution and matmul, and moves the elementwise work that follows an anchor ahead
/// of its views, where it can be fused.
void layOut(mlir::func::FuncOp function, LowerConv lowerConv, PrepareLhs prepareLhs);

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
