// A plugin whose pass takes its flag from PASS_FLAG, and fails without a word.

#include "kiln/plugin.h"

#include "mlir/Pass/Pass.h"

#include <cstdlib>

namespace {

struct Silent : mlir::PassWrapper<Silent, mlir::OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Silent)

  llvm::StringRef getArgument() const override { return std::getenv("PASS_FLAG"); }
  void runOnOperation() override { signalPassFailure(); }
};

} // namespace

KILN_PLUGIN() {
  kiln::addGraphPass([] { return std::make_unique<Silent>(); });
}
