#include "passes/kernels/Layout.h"
#include "passes/cpu/Contractions.h"
#include "passes/cpu/Passes.h"
#include "passes/graph/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_CPULAYOUTPASS
#include "passes/cpu/Passes.h.inc"

namespace {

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
    if (module->hasAttr(program::kGpu)) {
      module.emitError("--kiln-cpu-layout needs a graph that is not laid out for a GPU");
      return signalPassFailure();
    }
    module->setAttr(program::kCpu, StringAttr::get(&getContext(), cpu));
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      layOut(
          function,
          [&](Graph &graph, ConvOp op, Value input) {
            return cpu::lowerConv(graph, op, input, *target);
          },
          [&](Graph &graph, MatmulOp op) { return cpu::lowerMatmul(graph, op, *target); });
  }
};

} // namespace
} // namespace kiln
