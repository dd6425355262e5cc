#include "passes/cpu/ChannelsLast.h"
#include "passes/cpu/Contractions.h"
#include "passes/cpu/Passes.h"
#include "passes/graph/Passes.h"
#include "passes/graph/Rewrites.h"
#include "passes/graph/Views.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_CPULAYOUTPASS
#include "passes/cpu/Passes.h.inc"

namespace {

void lowerMatmuls(func::FuncOp function, const cpu::Target &target) {
  function.walk([&](MatmulOp op) {
    OpBuilder builder(op);
    Graph graph(builder, op.getLoc());
    op.replaceAllUsesWith(cpu::lowerMatmul(graph, op, target));
    op.erase();
  });
}

/// Does the elementwise work after an anchor in the anchor's own shape, as its epilogue.
void sinkRearrangements(func::FuncOp function) {
  // For each anchor's result and each value of its epilogue, when the anchor ran.
  DenseMap<Value, int64_t> times;
  int64_t now = 0;
  function.walk([&](Operation *op) {
    if (isa<PackedMatmulOp, AttentionOp, ReduceOp, FromWinogradOp>(op))
      times[op->getResult(0)] = ++now;
    if (!op->hasTrait<trait::Elementwise>())
      return;
    auto timeOf = [&](Value operand) { return times.lookup(skipRearrangements(operand)); };
    Value view = *llvm::max_element(op->getOperands(),
                                    [&](Value a, Value b) { return timeOf(a) < timeOf(b); });
    int64_t time = timeOf(view);
    if (time == 0)
      return;
    Value source = skipRearrangements(view);
    OpBuilder builder(op);
    Graph graph(builder, op->getLoc());
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return operand == view ? source : undoRearrangements(graph, source, view, operand);
    });
    Value sunk = repeatElementwise(graph, op, operands);
    times[sunk] = time;
    op->getResult(0).replaceAllUsesWith(redoRearrangements(graph, source, view, sunk));
    op->erase();
  });
}

struct CpuLayoutPass : impl::CpuLayoutPassBase<CpuLayoutPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    llvm::Expected<cpu::Target> target = cpu::Target::named(cpu);
    if (!target) {
      module.emitError(toString(target.takeError()));
      return signalPassFailure();
    }
    if (failed(requireGraph(module, getArgument())))
      return signalPassFailure();
    module->setAttr(program::kCpu, StringAttr::get(&getContext(), cpu));
    for (func::FuncOp function : module.getOps<func::FuncOp>()) {
      cpu::lowerConvolutions(function, *target);
      lowerMatmuls(function, *target);
      tidyViews(function);
      sinkRearrangements(function);
      tidyViews(function);
    }
  }
};

} // namespace
} // namespace kiln
