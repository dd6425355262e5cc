#include "passes/graph/Functions.h"
#include "passes/precision/Passes.h"
#include "passes/precision/Retyping.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_MIXEDPRECISIONPASS
#define GEN_PASS_DEF_QUANTIZEPASS
#include "passes/precision/Passes.h.inc"

namespace {

#define GEN_PASS_REGISTRATION
#include "passes/precision/Passes.h.inc"

struct MixedPrecisionPass : impl::MixedPrecisionPassBase<MixedPrecisionPass> {
  using Base::Base;

  void runOnOperation() override {
    std::optional<precision::Format> format = precision::Format::parse(dtype);
    if (!format || format->bits != 0) {
      getOperation().emitError() << "--" << getArgument() << ": dtype must be f16 or bf16";
      return signalPassFailure();
    }
    precision::Settings settings{
        *format, keepOutputDType, {fp32Ops, halfOps, fp32Modules, halfModules}};
    if (failed(flattenGraph(getOperation(), getArgument())) ||
        failed(precision::narrow(getOperation(), settings, report)))
      signalPassFailure();
  }
};

struct QuantizePass : impl::QuantizePassBase<QuantizePass> {
  using Base::Base;

  void runOnOperation() override {
    if (bits != 8 && bits != 4) {
      getOperation().emitError() << "--" << getArgument() << ": bits must be 8 or 4";
      return signalPassFailure();
    }
    precision::Settings settings{
        {DType::BF16, bits}, true, {fp32Ops, halfOps, fp32Modules, halfModules}};
    if (failed(flattenGraph(getOperation(), getArgument())) ||
        failed(precision::narrow(getOperation(), settings, report)))
      signalPassFailure();
  }
};

} // namespace

void registerPrecisionPasses() { registerPasses(); }

} // namespace kiln
