#include "passes/targets/common/Layout.h"

#include "passes/graph/Rewrites.h"
#include "passes/targets/common/Scores.h"
#include "passes/targets/cuda/KernelKinds.h"
#include "passes/targets/cuda/Passes.h"
#include "passes/targets/cuda/Siblings.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_CUDALAYOUTPASS
#include "passes/targets/cuda/Passes.h.inc"

namespace {

/// An image's few channels are padded to this many, so that a pixel can be copied in one piece.
constexpr int64_t kChannelMultiple = 4;

Value lowerConv(Graph &graph, ConvOp op, Value input) {
  if (isDepthwise(op))
    return convolveDepthwise(graph, op, graph.cast(windowsOf(graph, op, input), dtypeOf(op)));
  Value filter = channelsLastFilter(graph, op);
  if (op.getGroups() == 1 && shapeOf(input).back().isConstant()) {
    input = padToMultiple(graph, input, kChannelMultiple);
    filter = padToMultiple(graph, filter, kChannelMultiple);
  }
  return multiplyWindows(graph, op, windowsOf(graph, op, input), filter, /*joinsTaps=*/false);
}

Value attendInParts(Graph &graph, AttentionOp op) {
  Value weights = graph.softmax(buildScores(graph, op).value, op.getSafe());
  weights = graph.cast(weights, dtypeOf(op.getValue()));
  return graph.matmul(weights, op.getValue());
}

void layOutAttention(AttentionOp op) {
  if (cuda::fitsAttentionKernel(op))
    return;
  OpBuilder builder(op);
  Graph graph(builder, op.getLoc());
  op.replaceAllUsesWith(attendInParts(graph, op));
  op.erase();
}

struct CudaLayoutPass : impl::CudaLayoutPassBase<CudaLayoutPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(adoptTarget(module,
                           cuda::targetNamed(arch, tf32, simulator.empty() ? host : simulator,
                                             !simulator.empty(), &getContext()),
                           getArgument())))
      return signalPassFailure();
    for (func::FuncOp function : module.getOps<func::FuncOp>()) {
      function.walk(layOutAttention);
      layOut(function, lowerConv, [](Graph &, exec::RowMatmulOp op) -> Value { return op; });
      cuda::joinSiblings(function);
      tidyViews(function);
    }
  }
};

} // namespace
} // namespace kiln
