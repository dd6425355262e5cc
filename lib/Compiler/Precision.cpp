#include "lib/Compiler/Precision.h"

#include "lib/Compiler/Calibration.h"
#include "lib/Support/Progress.h"
#include "passes/precision/Passes.h"
#include "passes/precision/Retyping.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kiln {

LogicalResult applyPrecision(ModuleOp module, const PrecisionOptions &options,
                             CompileForHost compileForHost) {
  if (options.settings) {
    reportStep("narrowing to " + options.settings->format.name());
    if (failed(options.samples.empty()
                   ? precision::narrow(module, *options.settings, /*reports=*/true)
                   : calibrate(module, options, compileForHost)) ||
        failed(verify(module)))
      return failure();
  }
  PassManager passes(module->getName());
  // Last, so that mixed precision leaves what was f64 alone.
  if (options.narrow64Bit)
    passes.addPass(createNarrow64BitPass());
  return passes.empty() ? success() : passes.run(module);
}

} // namespace kiln
