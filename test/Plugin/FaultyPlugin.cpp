// A plugin whose operator throws, and whose pass takes its flag from PASS_FLAG and fails silently.
// ADDED_SCHEMA gives it one more operator.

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
  kiln::addOperator("faulty::fail(Tensor x) -> Tensor", kiln::ts::Promotion::None,
                    [](kiln::ts::Tensor) -> kiln::ts::Tensor { throw std::runtime_error("oops"); });
  if (const char *schema = std::getenv("ADDED_SCHEMA"))
    kiln::addOperator(schema, kiln::ts::Promotion::None, [](kiln::ts::Tensor x) { return x; });
  kiln::addGraphPass([] { return std::make_unique<Silent>(); });
}
