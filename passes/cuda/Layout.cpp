#include "passes/kernels/Layout.h"

#include "passes/cpu/Contractions.h"
#include "passes/cuda/Passes.h"
#include "passes/cuda/Schedules.h"
#include "passes/cuda/Siblings.h"
#include "passes/graph/Editing.h"
#include "passes/graph/Passes.h"
#include "passes/graph/Rewrites.h"
#include "passes/kernels/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_CUDALAYOUTPASS
#define GEN_PASS_DEF_CUDAHOSTLAYOUTPASS
#include "passes/cuda/Passes.h.inc"

namespace {

/// An image's few channels are padded to this many, so that a pixel can be copied in one piece.
constexpr int64_t kChannelMultiple = 4;

/// `[B, M, T, R]` times the transpose of `[B, N, T, R]`.
Value multiplyRows(Graph &graph, Value lhs, Value rhs) {
  Shape shape = shapeOf(rhs);
  Type type = graph.type({shape[0], shapeOf(lhs)[1], shape[1]}, widened(dtypeOf(lhs)));
  auto op =
      PackedMatmulOp::create(graph.builder, graph.location, type, lhs,
                             graph.reshape(rhs, {shape[0], shape[1], shape[2] * shape[3], 1}));
  op->setAttr(plan::kReadsViews, graph.builder.getUnitAttr());
  return op;
}

Value lowerMatmul(Graph &graph, MatmulOp op) {
  auto asRows = [&](Value matrices) {
    Shape shape = shapeOf(matrices);
    return graph.reshape(matrices, {product(leading(shape, 2)), shape.end()[-2], 1, shape.back()});
  };
  Value lhs = asRows(op.getLhs());
  return graph.reshape(multiplyRows(graph, lhs, asRows(graph.transpose(op.getRhs()))), shapeOf(op));
}

Value padChannels(Graph &graph, Value channelsLast) {
  Shape before(rankOf(channelsLast)), after = before;
  after.back() = mod(-shapeOf(channelsLast).back(), kChannelMultiple);
  return graph.padWithZeros(channelsLast, before, after);
}

Value lowerConv(Graph &graph, ConvOp op, Value input) {
  if (isDepthwise(op))
    return convolveDepthwise(graph, op, graph.cast(windowsOf(graph, op, input), dtypeOf(op)));
  auto channelsLast = llvm::to_vector(llvm::seq(rankOf(op)));
  std::rotate(channelsLast.begin() + 1, channelsLast.begin() + 2, channelsLast.end());
  Value filter = graph.permute(op.getFilter(), channelsLast);
  Size groups = op.getGroups();
  Size taps = product(ArrayRef(shapeOf(filter)).drop_front().drop_back());
  if (groups == 1 && shapeOf(input).back().isConstant()) {
    input = padChannels(graph, input);
    filter = padChannels(graph, filter);
  }

  Shape result = channelsLastShape(op);
  Size channels = shapeOf(filter).back();
  Value windows = graph.reshape(windowsOf(graph, op, input),
                                {product(leading(result)), taps, groups, channels});
  filter = graph.reshape(filter, {groups, floorDiv(result.back(), groups), taps, channels});
  Value products = multiplyRows(graph, graph.permute(windows, {2, 0, 1, 3}), filter);
  return graph.reshape(graph.permute(products, {1, 0, 2}), result);
}

Value attendInParts(Graph &graph, AttentionOp op) {
  Value weights = graph.softmax(buildScores(graph, op), op.getSafe());
  weights = graph.cast(weights, dtypeOf(op.getValue()));
  return graph.matmul(weights, op.getValue());
}

void layOutAttention(AttentionOp op) {
  OpBuilder builder(op);
  if (cuda::fitsAttentionKernel(op))
    return op->setAttr(plan::kReadsViews, builder.getUnitAttr());
  Graph graph(builder, op.getLoc());
  op.replaceAllUsesWith(attendInParts(graph, op));
  op.erase();
}

struct CudaLayoutPass : impl::CudaLayoutPassBase<CudaLayoutPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (llvm::Error error = cuda::Target::named(arch).takeError()) {
      module.emitError(toString(std::move(error)));
      return signalPassFailure();
    }
    if (failed(requireGraph(module, getArgument())))
      return signalPassFailure();
    WalkResult walk = module.walk([](Operation *op) -> WalkResult {
      if (isa<PackedMatmulOp, ToWinogradOp, FromWinogradOp, LaunchOp>(op))
        return op->emitError("--kiln-cuda-layout needs a graph that no back end has laid out");
      return WalkResult::advance();
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    module->setAttr(program::kGpu, StringAttr::get(&getContext(), arch));
    for (func::FuncOp function : module.getOps<func::FuncOp>()) {
      function.walk(layOutAttention);
      layOut(function, lowerConv, lowerMatmul);
      cuda::joinSiblings(function);
      tidyViews(function);
    }
  }
};

void repackForCpu(PackedMatmulOp op) {
  if (!op->hasAttr(plan::kReadsViews))
    return;
  OpBuilder builder(op);
  Graph graph(builder, op.getLoc());
  Shape rhs = leading(shapeOf(op.getRhs()));
  Value lhs = graph.reshape(op.getLhs(), {rhs[0], shapeOf(op)[1], rhs[2]});
  auto plain =
      graph.matmul(lhs, graph.transpose(graph.reshape(op.getRhs(), rhs))).getDefiningOp<MatmulOp>();
  op.replaceAllUsesWith(cpu::lowerMatmul(graph, plain, cpu::Target::baseline()));
  plain.erase();
  op.erase();
}

struct CudaHostLayoutPass : impl::CudaHostLayoutPassBase<CudaHostLayoutPass> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (function->hasAttr(plan::kPrepare))
        function.walk(repackForCpu);
  }
};

} // namespace
} // namespace kiln
