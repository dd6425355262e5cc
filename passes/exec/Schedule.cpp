#include "dialects/exec/Kernel.h"
#include "passes/exec/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_SCHEDULEPASS
#include "passes/exec/Passes.h.inc"

LogicalResult exec::chooseSchedule(KernelOp kernel) {
  if (kernel.getSchedule())
    return success();
  SmallVector<Attribute> ranked = rankSchedules(kernel);
  if (ranked.empty())
    return kernel.emitError() << "the target has no schedule for kernel '" << kernel.getName()
                              << "'";
  kernel.setScheduleAttr(ranked.front());
  return success();
}

namespace {

struct SchedulePass : impl::SchedulePassBase<SchedulePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(exec::requireStage(module, exec::Stage::Fused, getArgument())))
      return signalPassFailure();
    if (!exec::targetOf(module)) {
      module.emitError("--kiln-schedule needs a target: run --kiln-cpu-layout or "
                       "--kiln-cuda-layout before --kiln-fuse");
      return signalPassFailure();
    }
    for (exec::KernelOp kernel : module.getOps<exec::KernelOp>())
      if (failed(exec::chooseSchedule(kernel)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace kiln
