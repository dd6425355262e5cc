#include "lib/Compiler/Precision.h"

#include "lib/Compiler/Calibration.h"
#include "passes/precision/Passes.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kiln {

LogicalResult applyPrecision(ModuleOp module, const PrecisionOptions &options,
                             CompileForHost compileForHost) {
  auto listed = [](const std::vector<std::string> &names) {
    return SmallVector<std::string>(names.begin(), names.end());
  };
  PassManager passes(module->getName());
  if (options.half && options.samples.empty())
    passes.addPass(createMixedPrecisionPass({.dtype = nameOf(*options.half).str(),
                                             .keepOutputDType = options.keepOutputDType,
                                             .fp32Ops = listed(options.fp32Ops),
                                             .halfOps = listed(options.halfOps),
                                             .fp32Modules = listed(options.fp32Modules),
                                             .halfModules = listed(options.halfModules),
                                             .report = true}));
  else if (options.half && failed(calibrate(module, *options.half, options, compileForHost)))
    return failure();
  // Last, so that mixed precision leaves what was f64 alone.
  if (options.narrow64Bit)
    passes.addPass(createNarrow64BitPass());
  return passes.empty() ? success() : passes.run(module);
}

} // namespace kiln
