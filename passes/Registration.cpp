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

namespace kiln {

void registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<KilnDialect, ts::TsDialect, mlir::func::FuncDialect>();
}

void registerAllPasses() {
  registerFrontendPasses();
  registerGraphPasses();
  registerPrecisionPasses();
  registerKernelPasses();
  registerLinalgPasses();
  registerCpuPasses();
  registerCudaPasses();
}

} // namespace kiln
