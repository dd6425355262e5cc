#include "kiln/dialects.h"
#include "kiln/passes.h"
#include "lib/Plugin/Dialects.h"
#include "passes/exec/Passes.h"
#include "passes/frontend/Passes.h"
#include "passes/graph/Passes.h"
#include "passes/inspection/Passes.h"
#include "passes/offload/Passes.h"
#include "passes/precision/Passes.h"
#include "passes/targets/cpu/Passes.h"
#include "passes/targets/cuda/Passes.h"
#include "passes/targets/linalg/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <mutex>

namespace kiln {

void registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<KilnDialect, ts::TsDialect, mlir::func::FuncDialect, exec::ExecDialect,
                  cpu::CpuDialect, cuda::CudaDialect>();
  registerAddedDialects(registry);
}

static void registerEach() {
  registerFrontendPasses();
  registerGraphPasses();
  registerOffloadPasses();
  registerPrecisionPasses();
  registerExecPasses();
  registerInspectionPasses();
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
