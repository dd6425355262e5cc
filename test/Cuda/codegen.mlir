// RUN: kiln-opt %s --kiln-cuda-layout --kiln-to-exec | kiln-opt --kiln-cuda-codegen | FileCheck %s
// RUN: kiln-opt %s --kiln-to-cuda | kiln-opt | FileCheck %s --check-prefix=NVVM
// RUN: kiln-compile %s --emit=ptx --gpu-arch sm_80 | FileCheck %s --check-prefix=PTX
// RUN: kiln-compile %s --emit=ptx --gpu-arch sm_90a | FileCheck %s --check-prefix=HOPPER

// CHECK: kiln.gpu_kernels = [{name = "matmul_0", parameters = 5 : i64, shared_bytes = {{[0-9]+}} : i64, threads = {{[0-9]+}} : i64}
// CHECK: gpu.func @matmul_0({{.*}}) kernel
// CHECK: gpu.barrier

// NVVM: llvm.func @matmul_0({{.*}} nvvm.kernel
// NVVM: nvvm.barrier0
// NVVM: llvm.intr.sqrt

// PTX: .target sm_80
// PTX-LABEL: .entry matmul_0
// PTX: .minnctapersm 1
// PTX-DAG: cp.async.cg.shared.global {{.*}}, 16
// PTX-DAG: cp.async.wait_group
// PTX-DAG: ldmatrix.sync.aligned.m8n8.x4
// PTX-DAG: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
// PTX-LABEL: .entry normalize_0
// PTX: shfl.sync.bfly
// PTX-LABEL: .entry add_0
// PTX: ld.global.nc.{{v4.b32|v2.b64}}
// PTX: st.global.{{v4.b32|v2.b64}}

// Memory that the kernel ahead may write is not read through the read-only path.
// HOPPER: .target sm_90a
// HOPPER-LABEL: .entry add_0
// HOPPER-NOT: ld.global
// HOPPER: griddepcontrol.wait
// HOPPER-NEXT: griddepcontrol.launch_dependents
// HOPPER-NOT: ld.global.nc
// HOPPER: st.global
func.func @forward(%a: tensor<64x512xbf16>, %w: tensor<64x512xbf16>, %h: tensor<4096xf16>)
    -> (tensor<64x64xf32>, tensor<4096xf16>) {
  %b = kiln.permute %w [1, 0] : (tensor<64x512xbf16>) -> tensor<512x64xbf16>
  %0 = kiln.matmul %a, %b : (tensor<64x512xbf16>, tensor<512x64xbf16>) -> tensor<64x64xf32>
  %t = kiln.permute %0 [1, 0] : (tensor<64x64xf32>) -> tensor<64x64xf32>
  %1 = kiln.normalize centered %t epsilon 1.0e-5 : (tensor<64x64xf32>) -> tensor<64x64xf32>
  %2 = kiln.map add %h, %h : (tensor<4096xf16>, tensor<4096xf16>) -> tensor<4096xf16>
  return %1, %2 : tensor<64x64xf32>, tensor<4096xf16>
}
