#include "passes/exec/Passes.h"

#include "dialects/exec/Kernel.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kiln {
namespace {
#define GEN_PASS_REGISTRATION
#include "passes/exec/Passes.h.inc"
} // namespace

void addKernelForming(OpPassManager &passes) {
  passes.addPass(createHoistWeightsPass());
  passes.addPass(createFusePass());
}

void addKernelPlanning(OpPassManager &passes) {
  passes.addPass(createSchedulePass());
  passes.addPass(createPackPass());
  passes.addPass(createPlanMemoryPass());
}

void registerExecPasses() {
  registerPasses();
  PassPipelineRegistration<>("kiln-to-exec",
                             "Take a graph that a target has laid out to kernels and buffers",
                             [](OpPassManager &passes) {
                               addKernelForming(passes);
                               addKernelPlanning(passes);
                             });
}

namespace exec {

bool isFused(ModuleOp module) { return !module.getOps<ProgramOp>().empty(); }

LogicalResult requireStage(ModuleOp module, Stage stage, StringRef pass) {
  WalkResult walk = module.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    auto refuse = [&](StringRef need) {
      return op->emitError() << "--" << pass << " needs " << need;
    };
    if (auto program = dyn_cast<ProgramOp>(op); program && program.isExternal())
      return refuse("programs with bodies, and this IR is lowered beyond them");
    if (op->getParentOp() == module && !isa<ParamOp, StateOp, WeightOp, ProgramOp, KernelOp>(op))
      return refuse("kernels: run --kiln-fuse first");
    if (auto kernel = dyn_cast<KernelOp>(op)) {
      if (stage >= Stage::Scheduled && !kernel.getSchedule())
        return refuse("schedules: run --kiln-schedule first");
      if (stage >= Stage::Planned && missingPacking(kernel))
        return refuse("packed operands: run --kiln-pack first");
      return WalkResult::skip();
    }
    auto launch = dyn_cast<Launch>(op);
    if (launch && stage >= Stage::Planned &&
        !llvm::all_of(op->getResults(), [&](OpResult each) { return launch.memoryOf(each); }))
      return refuse("a plan: run --kiln-plan-memory first");
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

} // namespace exec
} // namespace kiln
