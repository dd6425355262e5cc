#include "passes/frontend/Passes.h"

#include "dialects/kiln/Signature.h"
#include "dialects/ts/QuantizedTensors.h"
#include "passes/frontend/Stages.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kiln {
namespace ts {

#define GEN_PASS_DEF_FOLLOWQUANTIZEDPASS
#include "passes/frontend/Passes.h.inc"

namespace {

#define GEN_PASS_REGISTRATION
#include "passes/frontend/Passes.h.inc"

struct FollowQuantizedPass : impl::FollowQuantizedPassBase<FollowQuantizedPass> {
  void runOnOperation() override {
    for (func::FuncOp method : methodsOf(getOperation()))
      if (!method->hasAttr(signature::kNesting))
        followQuantizedTensors(method);
  }
};

} // namespace
} // namespace ts

void buildFrontendPipeline(OpPassManager &passes) {
  passes.addPass(ts::createInferTypesPass());
  passes.addPass(ts::createPromoteScalarsPass());
  passes.addPass(ts::createDedupParamsPass());
  passes.addPass(ts::createFunctionalizePass());
  passes.addPass(ts::createDifferentiatePass());
  passes.addPass(ts::createTsToCorePass());
}

void registerFrontendPasses() {
  ts::registerPasses();
  PassPipelineRegistration<>("kiln-frontend", "Take imported TorchScript to the kiln dialect",
                             buildFrontendPipeline);
}

} // namespace kiln
