#include "kiln/dialects.h"
#include "kiln/passes.h"
#include "passes/cpu/Passes.h"
#include "passes/cuda/Passes.h"
#include "passes/frontend/Passes.h"
#include "passes/graph/Passes.h"
#include "passes/kernels/Passes.h"
#include "passes/linalg/Passes.h"
#include "passes/precision/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <mutex>

namespace kiln {

void registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<KilnDialect, ts::TsDialect, mlir::func::FuncDialect>();
}

static void registerEach() {
  registerFrontendPasses();
  registerGraphPasses();
  registerPrecisionPasses();
  registerKernelPasses();
  registerLinalgPasses();
  registerCpuPasses();
  registerCudaPasses();
}

void registerAllPasses() {
  // MLIR aborts if a pipeline is registered twice.
  static std::once_flag once;
  std::call_once(once, registerEach);
}

} // namespace kiln
