include "mlir/Pass/PassBase.td"

def ToLinalgPass : Pass<"kiln-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Rewrite a graph of core ops in MLIR's own dialects, for another compiler";
  let description = [{
    The result is `linalg` on tensors, with `scf` for control flow and `cf.assert` for run-time
    checks. Parameters become constants, and `u8` becomes a signless `i8`. The new value of an input
    that the model writes to follows the outputs. Each state is a further argument and result of
    every method, and `@initial_state` gives their first values.
  }];
  let options = [
    Option<"expandSoftmax", "expand-softmax", "bool", "false",
           "Write simpler ops in place of `linalg.softmax`">];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
                           "::mlir::linalg::LinalgDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
                           "::mlir::tensor::TensorDialect"];
}
