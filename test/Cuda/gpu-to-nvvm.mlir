// RUN: kiln-opt %s --pass-pipeline='builtin.module(gpu.module(kiln-gpu-to-nvvm))' \
// RUN:   | FileCheck %s --implicit-check-not=__nv_

// CHECK-LABEL: llvm.func @kernel
// CHECK:         nvvm.read.ptx.sreg.tid.x
// CHECK:         nvvm.barrier0
// The square root stays one instruction, and is no call of libdevice.
// CHECK:         llvm.intr.sqrt
gpu.module @kernels {
  gpu.func @kernel(%x: f32, %out: !llvm.ptr) kernel {
    %thread = gpu.thread_id x
    %offset = arith.index_cast %thread : index to i64
    gpu.barrier
    %root = llvm.intr.sqrt(%x) : (f32) -> f32
    %place = llvm.getelementptr %out[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    llvm.store %root, %place : f32, !llvm.ptr
    gpu.return
  }
}
