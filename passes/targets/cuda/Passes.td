include "mlir/Pass/PassBase.td"

def CudaLayoutPass : Pass<"kiln-cuda-layout", "::mlir::ModuleOp"> {
  let summary = "Lay out matmuls and convolutions for an NVIDIA GPU";
  let description = [{
    Convolutions become channels-last, and the ops between them follow. A depthwise one becomes a
    reduction over windows. Every other convolution, and every matmul, becomes an
    `exec.row_matmul`. Matmuls of one tensor with several weights, such as an attention's three,
    become one. An attention whose heads are too large for a block goes back to its parts. The
    module gets its `exec.target`.
  }];
  let options = [
    Option<"arch", "arch", "std::string", "\"sm_80\"", "The oldest architecture to run on">,
    Option<"tf32", "tf32", "bool", "false",
           "Round the operands of f32 matmuls and convolutions to TF32, for the tensor cores">,
    Option<"simulator", "simulator", "std::string", "", "A CPU that is to simulate the GPU">,
    Option<"host", "host", "std::string", "\"native\"",
           "Otherwise, a CPU of the architecture that launches the kernels">
  ];
  let dependentDialects = ["::kiln::cuda::CudaDialect"];
}

def CudaCodegenPass : Pass<"kiln-cuda-codegen", "::mlir::ModuleOp"> {
  let summary = "Write each kernel as a `gpu.func`, and each program as host code";
  let description = [{
    The result is that of `--kiln-cpu-codegen`, but for the methods' kernels, which go to a
    `gpu.module`.
  }];
  let options = [
    Option<"tf32", "tf32", "bool", "false", "Use TF32, even if the layout did not ask for it">
  ];
}

def GpuToNvvmPass : Pass<"kiln-gpu-to-nvvm"> {
  let summary = "Lower the `gpu` and `cf` dialects to `nvvm` and `llvm`";
  let description = [{
    Unlike `--convert-gpu-to-nvvm`, it leaves LLVM's square root and rounding as they are. Each is
    one instruction, and needs no libdevice.
  }];
}
