#include "dialects/kiln/Ops.h"
#include "dialects/ts/Ops.h"
#include "passes/cpu/Passes.h"
#include "passes/cuda/Passes.h"
#include "passes/frontend/Passes.h"
#include "passes/graph/Passes.h"
#include "passes/kernels/Passes.h"
#include "passes/linalg/Passes.h"
#include "passes/precision/Passes.h"
#include "tools/kiln-opt/Driver.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  mlir::registerAllPasses();
  registry.insert<kiln::KilnDialect, kiln::ts::TsDialect>();
  kiln::registerFrontendPasses();
  kiln::registerGraphPasses();
  kiln::registerPrecisionPasses();
  kiln::registerKernelPasses();
  kiln::registerLinalgPasses();
  kiln::registerCpuPasses();
  kiln::registerCudaPasses();
  return kiln::runOptimizer(argc, argv, registry);
}
