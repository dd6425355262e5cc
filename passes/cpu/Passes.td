include "mlir/Pass/PassBase.td"

def CpuLayoutPass : Pass<"kiln-cpu-layout", "::mlir::ModuleOp"> {
  let summary = "Lay out matmuls and convolutions for a CPU";
  let description = [{
    Convolutions become channels-last, and the ops between them follow. A depthwise one becomes a
    reduction over windows. Every other convolution, and every matmul, becomes a
    `kiln.packed_matmul` whose right operand is cut into panels as wide as the CPU's register tile.
    Elementwise work then moves ahead of the views that follow a matmul, so that it can be fused.
  }];
  let options = [
    Option<"cpu", "cpu", "std::string", "\"native\"", "The CPU to compile for">
  ];
}

def CpuCodegenPass : Pass<"kiln-cpu-codegen", "::mlir::ModuleOp"> {
  let summary = "Write each kernel as vector loops, and each method as a host program";
  let description = [{
    The methods and their kernels go to one nested module. The functions that prepare
    weights go to another, which runs on any CPU of the architecture. Declarations of the
    methods stay behind, with a list of the weights that they read and of their launches.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
                           "::mlir::vector::VectorDialect"];
}
