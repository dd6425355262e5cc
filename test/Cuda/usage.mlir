// RUN: not kiln-compile %s --target cuda --gpu-arch sm_75 -o %t 2>&1 | FileCheck %s --check-prefix=ARCH
// RUN: not kiln-opt %s --kiln-to-cuda=arch=sm_75 2>&1 | FileCheck %s --check-prefix=ARCH
// ARCH: no GPU architecture 'sm_75': choose one of sm_80, sm_86

// RUN: not kiln-compile %s --target cpu --emit=ptx 2>&1 | FileCheck %s --check-prefix=CPU
// RUN: not kiln-compile %s --tf32 -o %t 2>&1 | FileCheck %s --check-prefix=CPU
// CPU: needs --target cuda or cuda-sim

// RUN: not kiln-opt %s --kiln-cuda-codegen 2>&1 | FileCheck %s --check-prefix=LAYOUT
// LAYOUT: needs a GPU: run --kiln-cuda-layout first
// RUN: not kiln-opt %s --kiln-cuda-layout --kiln-cuda-codegen 2>&1 | FileCheck %s --check-prefix=PLAN
// PLAN: --kiln-cuda-codegen needs kernels: run --kiln-fuse first
// RUN: not kiln-opt %s --kiln-fuse --kiln-cuda-layout 2>&1 | FileCheck %s --check-prefix=LATE
// LATE: needs a graph that no back end has laid out

// Without a toolkit, only what needs it is refused.
// RUN: rm -rf %t && mkdir -p %t/empty
// RUN: env CUDA_HOME=%t/empty not kiln-compile %s --target cuda -o %t/out 2>&1 | FileCheck %s --check-prefix=TOOLKIT
// RUN: not ls %t/out
// TOOLKIT: --target cuda needs nvvm/libdevice/libdevice.10.bc of the CUDA Toolkit, which is not in {{.*}}/empty: set CUDA_HOME
// RUN: env CUDA_HOME=%t/empty kiln-compile %s --target cuda-sim --gpu-arch sm_90 -o %t/out
// RUN: kiln-run %t/out --describe | FileCheck %s --check-prefix=TARGET
// TARGET: "name": "cuda-sim"
// TARGET: "gpu_arch": "sm_90"

func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = kiln.map sin %x : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
