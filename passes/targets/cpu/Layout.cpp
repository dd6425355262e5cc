#include "passes/targets/common/Layout.h"

#include "dialects/kiln/Rewrite.h"
#include "passes/targets/cpu/Decoding.h"
#include "passes/targets/cpu/LongLines.h"
#include "passes/targets/cpu/MatmulOperands.h"
#include "passes/targets/cpu/Passes.h"
#include "passes/targets/cpu/Selection.h"
#include "passes/targets/cpu/Variants.h"
#include "passes/targets/cpu/Winograd.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_CPULAYOUTPASS
#include "passes/targets/cpu/Passes.h.inc"

namespace {

/// `clamp(x, 0, 6) / 6`, the hard sigmoid, spends most of its time dividing. The product is within
/// a unit in the last place, and still gives exactly 1 for 6.
void multiplyByReciprocal(MapOp op) {
  MapOp limited = mapOf(op, Function::Div) ? mapOf(op.getInputs()[0], Function::Min) : nullptr;
  constexpr double kLimit = 6;
  if (!limited || dtypeOf(op) != DType::F32 || floatConstantOf(op.getInputs()[1]) != kLimit ||
      floatConstantOf(limited.getInputs()[1]) != kLimit)
    return;
  OpBuilder builder(op);
  op.setFunction(Function::Mul);
  op->setOperand(1, Graph(builder, op.getLoc()).constant(1 / kLimit, shapeOf(op), DType::F32));
}

/// A power spectrum squares magnitudes, and so needs no roots.
void squareWithoutRoot(MapOp op) {
  MapOp root = mapOf(op, Function::Mul) ? mapOf(op.getInputs()[0], Function::Hypot) : nullptr;
  if (!root || op.getInputs()[1] != root.getResult() || isHalf(dtypeOf(op)) ||
      !root.getResult().hasNUses(2))
    return;
  OpBuilder builder(op);
  Graph graph(builder, op.getLoc());
  op.setFunction(Function::Add);
  for (auto [side, leg] : llvm::enumerate(root.getInputs()))
    op->setOperand(side, graph.map(Function::Mul, {leg, leg}));
}

/// Whether it takes one signal through too few filters to fill vectors, as resampling does.
bool filtersOneSignal(ConvOp op) {
  constexpr int64_t kMostFilters = 7, kLongestStride = 16;
  Shape filter = shapeOf(op.getFilter());
  return rankOf(op) == 3 && op.getGroups() == 1 && filter[1] == 1 && filter[2].isConstant() &&
         lessOrEqual(filter[0], kMostFilters) == 1 && op.getStrides()[0] <= kLongestStride &&
         op.getDilations()[0] == 1 && isFloat(dtypeOf(op));
}

/// Deals the samples out to one row for each step of the stride, so that vectors run along those.
Value convolvePhases(Graph &graph, ConvOp op, Value input) {
  Shape result = shapeOf(op);
  Size batch = result[0], filters = result[1], length = result[2];
  int64_t taps = shapeOf(op.getFilter())[2].constantTerm(), stride = op.getStrides()[0];
  int64_t steps = llvm::divideCeilSigned(taps, stride), spare = steps * stride - taps;
  Size padding = op.getPadding()[0];
  Value signal = graph.padWithZeros(graph.reshape(input, {batch, 1, shapeOf(input)[1]}),
                                    {0, 0, padding}, {0, 0, padding + spare});
  auto phases = llvm::map_to_vector(llvm::seq(stride), [&](int64_t phase) {
    return graph.slice(signal, 2, phase, length + steps - 1, stride);
  });
  Value windows =
      graph.permute(graph.window(graph.concat(phases, 1), 2, length, steps, 1), {0, 2, 3, 1});
  Shape terms = {batch, filters, length, steps, stride};
  windows = graph.broadcast(graph.reshape(windows, {batch, 1, length, steps, stride}), terms);
  if (spare > 0) {
    // A NaN beyond the last tap must not meet even a zero.
    Value isTap = graph.map(Function::Lt,
                            {graph.iota({steps * stride}, 0), graph.size(taps, {steps * stride})});
    windows =
        graph.map(Function::Select, {graph.broadcast(graph.reshape(isTap, {steps, stride}), terms),
                                     windows, graph.constant(0, terms, dtypeOf(op))});
  }
  Value filter =
      graph.padWithZeros(graph.cast(op.getFilter(), dtypeOf(op)), {0, 0, 0}, {0, 0, spare});
  filter = graph.broadcast(graph.reshape(filter, {filters, 1, steps, stride}), terms);
  Value sums = graph.reduce(Combiner::Sum, graph.map(Function::Mul, {windows, filter}), {3, 4});
  return graph.transpose(graph.reshape(sums, result));
}

/// Whether each channel is filtered by itself, and they are too few to fill vectors.
bool hasFewPlanes(ConvOp op) {
  constexpr int64_t kFewestLanes = 4;
  Shape filter = shapeOf(op.getFilter());
  return op.getGroups() < kFewestLanes && filter[0] == op.getGroups() && filter[1] == 1 &&
         isFloat(dtypeOf(op));
}

/// As `convolveDepthwise`, but with vectors along the rows of each channel.
Value convolvePlanes(Graph &graph, ConvOp op, Value windows) {
  int64_t spatial = rankOf(op) - 2;
  auto rotated = [](int64_t rank, int64_t by) {
    auto order = llvm::to_vector(llvm::seq(rank));
    std::rotate(order.begin() + 1, order.begin() + 1 + by, order.end());
    return order;
  };
  windows = graph.permute(windows, rotated(rankOf(windows), 2 * spatial));
  Shape taps = shapeOf(op.getFilter());
  taps.insert(taps.begin() + 1, spatial - 1, 1);
  Value filter = graph.reshape(graph.cast(op.getFilter(), dtypeOf(windows)), taps);
  Value sums = graph.reduce(
      Combiner::Sum, graph.map(Function::Mul, {windows, graph.broadcast(filter, shapeOf(windows))}),
      llvm::to_vector(llvm::seq(spatial + 2, rankOf(windows))));
  return graph.permute(graph.reshape(sums, shapeOf(op)), rotated(rankOf(op), 1));
}

struct CpuLayoutPass : impl::CpuLayoutPassBase<CpuLayoutPass> {
  using Base::Base;

  Value lowerConv(cpu::TargetAttr target, Graph &graph, ConvOp op, Value input) {
    if (auto tile = winograd ? cpu::chooseWinogradTile(op, target.sharersOfWeights().front())
                             : std::nullopt) {
      if (trace)
        emitRemark(op.getLoc()) << "applied " << cpu::kWinograd;
      return cpu::convolveByWinograd(graph, op, input, *tile);
    }
    if (filtersOneSignal(op))
      return convolvePhases(graph, op, castBeneathViews(graph, input, dtypeOf(op)));
    if (hasFewPlanes(op))
      return convolvePlanes(graph, op,
                            windowsOf(graph, op, castBeneathViews(graph, input, dtypeOf(op))));
    if (isDepthwise(op))
      return convolveDepthwise(graph, op,
                               windowsOf(graph, op, castBeneathViews(graph, input, dtypeOf(op))));
    Value filter = channelsLastFilter(graph, op);
    bool joinsTaps = op.getGroups() == 1 && op.getDilations().back() == 1;
    Size run = shapeOf(filter).back() * (joinsTaps ? shapeOf(filter).end()[-2] : 1);
    // Padding the channels is a smaller copy than padding the windows.
    if (int64_t unit = cpu::runMultiple(op, target);
        op.getGroups() == 1 && run.isConstant() && mod(run, unit) != 0) {
      input = padToMultiple(graph, input, unit);
      filter = padToMultiple(graph, filter, unit);
    }
    return multiplyWindows(graph, op, windowsOf(graph, op, input), filter, joinsTaps);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(adoptTarget(module, cpu::targetAmong(cpu, peers, &getContext()), getArgument())))
      return signalPassFailure();
    auto target = cast<cpu::TargetAttr>(exec::targetOf(module));
    for (func::FuncOp function : module.getOps<func::FuncOp>()) {
      function.walk(multiplyByReciprocal);
      function.walk(squareWithoutRoot);
      function.walk(cpu::layOutForDecoding);
      function.walk(cpu::selectInPlaceOfSorting);
      layOut(function, std::bind_front(&CpuLayoutPass::lowerConv, this, target),
             [&](Graph &graph, auto op) { return cpu::adaptMatmul(graph, op, target); });
      cpu::widenQuantizedRows(function);
      cpu::cutLongLines(function);
    }
  }
};

} // namespace
} // namespace kiln
