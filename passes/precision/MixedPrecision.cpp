#include "passes/graph/Passes.h"
#include "passes/precision/Passes.h"
#include "passes/precision/Report.h"
#include "passes/precision/Retyping.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_MIXEDPRECISIONPASS
#include "passes/precision/Passes.h.inc"

namespace {

#define GEN_PASS_REGISTRATION
#include "passes/precision/Passes.h.inc"

struct MixedPrecisionPass : impl::MixedPrecisionPassBase<MixedPrecisionPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }

  LogicalResult convert(ModuleOp module) {
    std::optional<DType> half = parseDType(dtype);
    if (!half || !isHalf(*half))
      return module.emitError() << "--" << getArgument() << ": dtype must be f16 or bf16";
    if (failed(requireGraph(module, getArgument())))
      return failure();
    if (auto applied = module->getAttrOfType<StringAttr>(precision::kHalf)) {
      if (applied == nameOf(*half))
        return success();
      return module.emitError() << "the model is in mixed " << applied.getValue() << " already";
    }
    FailureOr<precision::Plan> plan = precision::Plan::make(
        module, {*half, keepOutputDType, {fp32Ops, halfOps, fp32Modules, halfModules}});
    if (failed(plan))
      return failure();
    if (report)
      precision::report(*plan, module);
    precision::apply(*plan, module);
    return success();
  }
};

} // namespace

void registerPrecisionPasses() { registerPasses(); }

} // namespace kiln
