#include "passes/offload/Passes.h"

#include "passes/graph/Functions.h"
#include "passes/graph/Passes.h"

namespace kiln {

#define GEN_PASS_DEF_INLINEPASS
#include "passes/offload/Passes.h.inc"

namespace {

#define GEN_PASS_REGISTRATION
#include "passes/offload/Passes.h.inc"

struct InlinePass : impl::InlinePassBase<InlinePass> {
  void runOnOperation() override {
    if (failed(requireGraph(getOperation(), getArgument())) || failed(inlineCalls(getOperation())))
      signalPassFailure();
  }
};

} // namespace

void registerOffloadPasses() { registerPasses(); }

} // namespace kiln
