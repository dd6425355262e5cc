#include "passes/frontend/Passes.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kiln {
namespace ts {
namespace {
#define GEN_PASS_REGISTRATION
#include "passes/frontend/Passes.h.inc"
} // namespace
} // namespace ts

void buildFrontendPipeline(OpPassManager &passes) {
  passes.addPass(ts::createInferTypesPass());
  passes.addPass(ts::createPromoteScalarsPass());
  passes.addPass(ts::createDedupParamsPass());
  passes.addPass(ts::createFunctionalizePass());
  passes.addPass(ts::createTsToCorePass());
}

void registerFrontendPasses() {
  ts::registerPasses();
  PassPipelineRegistration<>("kiln-frontend", "Take imported TorchScript to the kiln dialect",
                             buildFrontendPipeline);
}

} // namespace kiln
