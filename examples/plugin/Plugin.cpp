// Adds the operator demo::swish, and a pass.

#include "kiln/plugin.h"

#include "mlir/Pass/Pass.h"

namespace {

/// x / c becomes x * (1 / c), which is quicker, and may round differently.
struct MultiplyByReciprocal : mlir::PassWrapper<MultiplyByReciprocal, mlir::OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(MultiplyByReciprocal)

  llvm::StringRef getArgument() const override { return "demo-reciprocal"; }
  llvm::StringRef getDescription() const override { return "Multiply instead of dividing"; }

  void runOnOperation() override {
    getOperation()->walk([](kiln::MapOp op) {
      auto constant = op.getInputs().back().getDefiningOp<kiln::ConstantOp>();
      auto divisor = constant ? mlir::dyn_cast<mlir::FloatAttr>(constant.getValue()) : nullptr;
      if (op.getFunction() != kiln::Function::Div || !divisor)
        return;
      mlir::OpBuilder builder(op);
      kiln::Graph graph(builder, op.getLoc());
      mlir::Value factor =
          graph.constant(1 / divisor.getValueAsDouble(), kiln::shapeOf(op), kiln::dtypeOf(op));
      op.replaceAllUsesWith(graph.map(kiln::Function::Mul, {op.getInputs().front(), factor}));
      op.erase();
    });
  }
};

} // namespace

KILN_PLUGIN() {
  using namespace kiln::ts;
  kiln::addOperator("demo::swish(Tensor x, float beta) -> Tensor", Promotion::Arithmetic,
                    [](Operand x, Coefficient beta) { return x * sigmoid(beta * x); });
  kiln::addGraphPass([] { return std::make_unique<MultiplyByReciprocal>(); });
}
