include "mlir/Pass/PassBase.td"

def CpuLayoutPass : Pass<"kiln-cpu-layout", "::mlir::ModuleOp"> {
  let summary = "Lay out matmuls and convolutions for a CPU";
  let description = [{
    Convolutions become channels-last, and the ops between them follow. A depthwise one becomes a
    reduction over windows, and a 3x3 one takes Winograd's method where that is quicker. Every other
    convolution, and every matmul, becomes an `exec.row_matmul`. Elementwise work then moves ahead
    of the views that follow a matmul, so that it can be fused. The module gets its `exec.target`.
  }];
  let options = [
    Option<"cpu", "cpu", "std::string", "\"native\"", "The CPU to compile for">,
    Option<"peers", "peers", "std::string", "\"\"",
           "All the CPUs that share its weights, as `--cpu` lists them">,
    Option<"winograd", "winograd", "bool", "true", "Use Winograd's method">,
    Option<"trace", "trace", "bool", "false", "Emit a remark for each use of it">
  ];
  let dependentDialects = ["::kiln::cpu::CpuDialect"];
}

def AddPollsPass : Pass<"kiln-add-polls", "::mlir::ModuleOp"> {
  let summary = "Let the runtime stop loops that can run for long";
  let description = [{
    Runs on a nested module of code. Each loop of a program, and each loop nest of a kernel that may
    take more than 65,536 iterations, gets a look at the module's `kiln_alarm`, and a way out of its
    function. A function that another calls gets none: it is a tile, whose schedule bounds it.
    Functions with such a loop leave the `scf` dialect.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
                           "::mlir::LLVM::LLVMDialect"];
}

def CpuCodegenPass : Pass<"kiln-cpu-codegen", "::mlir::ModuleOp"> {
  let summary = "Write each kernel as its schedule says, and each program as host code";
  let description = [{
    The methods and their kernels go to one nested module. The programs that prepare
    weights go to another, which runs on any CPU of the architecture. Declarations of the
    methods stay behind, with a list of the weights that they read and of their dispatches.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
                           "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"];
}
