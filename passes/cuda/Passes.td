include "mlir/Pass/PassBase.td"

def CudaLayoutPass : Pass<"kiln-cuda-layout", "::mlir::ModuleOp"> {
  let summary = "Lay out matmuls and convolutions for an NVIDIA GPU";
  let description = [{
    Convolutions become channels-last, and the ops between them follow. A depthwise one becomes a
    reduction over windows. Every other convolution, and every matmul, becomes a
    `kiln.packed_matmul` whose operands both run along the depth. Matmuls of one tensor with several
    weights, such as an attention's three, become one. An attention whose heads are too large for a
    block goes back to its parts.
  }];
  let options = [
    Option<"arch", "arch", "std::string", "\"sm_80\"", "The oldest architecture to run on">
  ];
}

def CudaHostLayoutPass : Pass<"kiln-cuda-host-layout", "::mlir::ModuleOp"> {
  let summary = "Lay out for the CPU the matmuls that prepare weights";
  let description = [{
    Weights are prepared on the host, so that neither compiling nor binding needs a GPU.
  }];
}

def CudaCodegenPass : Pass<"kiln-cuda-codegen", "::mlir::ModuleOp"> {
  let summary = "Write each kernel as a `gpu.func`, and each method as a host program";
  let description = [{
    The result is that of `--kiln-cpu-codegen`, but for the methods' kernels, which go to a
    `gpu.module`.
  }];
  let options = [
    Option<"tf32", "tf32", "bool", "false",
           "Round the operands of f32 matmuls and convolutions to TF32, for the tensor cores">
  ];
}

def GpuToNvvmPass : Pass<"kiln-gpu-to-nvvm"> {
  let summary = "Lower the `gpu` and `cf` dialects to `nvvm` and `llvm`";
  let description = [{
    Unlike `--convert-gpu-to-nvvm`, it leaves LLVM's square root and rounding as they are. Each is
    one instruction, and needs no libdevice.
  }];
}
