#include "passes/targets/common/Layout.h"

#include "passes/graph/Views.h"
#include "passes/targets/cpu/Passes.h"
#include "passes/targets/cpu/Winograd.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_CPULAYOUTPASS
#include "passes/targets/cpu/Passes.h.inc"

namespace {

/// Widens a half tensor beneath its views, so that the cast joins the kernel that makes it.
Value widen(Graph &graph, Value value) {
  DType dtype = widened(dtypeOf(value));
  if (dtype == dtypeOf(value))
    return value;
  SmallVector<Operation *> views;
  for (; isView(value); value = views.back()->getOperand(0))
    views.push_back(value.getDefiningOp());
  value = graph.cast(value, dtype);
  for (Operation *view : llvm::reverse(views)) {
    Operation *copy = graph.builder.clone(*view);
    copy->setOperand(0, value);
    value = copy->getResult(0);
    value.setType(graph.type(shapeOf(value), dtype));
  }
  return value;
}

struct CpuLayoutPass : impl::CpuLayoutPassBase<CpuLayoutPass> {
  using Base::Base;

  Value lowerConv(Graph &graph, ConvOp op, Value input) {
    auto target = cast<cpu::TargetAttr>(exec::targetOf(getOperation()));
    if (auto tile = winograd ? cpu::chooseWinogradTile(op, target) : std::nullopt) {
      if (trace)
        emitRemark(op.getLoc()) << "applied " << cpu::kWinograd;
      return cpu::convolveByWinograd(graph, op, input, *tile);
    }
    Value windows = windowsOf(graph, op, widen(graph, input));
    if (isDepthwise(op))
      return convolveDepthwise(graph, op, windows);
    return multiplyWindows(graph, op, windows, channelsLastFilter(graph, op),
                           /*joinsTaps=*/op.getGroups() == 1 && op.getDilations().back() == 1);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(adoptTarget(module, cpu::targetNamed(cpu, &getContext()), getArgument())))
      return signalPassFailure();
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      layOut(function, std::bind_front(&CpuLayoutPass::lowerConv, this), widen);
  }
};

} // namespace
} // namespace kiln
