// Each level has its own tile, which stays in registers. llvm-mca stands in for a CPU with AVX-512:
// 96 multiply-adds, two to a cycle, cannot take less than 48 cycles.

// RUN: kiln-compile %s --cpu x86-64-v2 --emit=asm | FileCheck %s --check-prefix=V2
// V2-NOT: ymm
// V2: {{^}}tile_f32_6x8_
// V2-NOT: ymm

// RUN: kiln-compile %s --cpu x86-64-v3 --emit=asm | FileCheck %s --check-prefix=V3
// V3-NOT: zmm
// V3: {{^}}tile_f32_6x16_
// V3: vfmadd231ps {{.*}}ymm
// V3-NOT: zmm

// RUN: kiln-compile %s --cpu x86-64-v4 --emit=asm > %t.s
// RUN: awk '/^\.LBB/ { loop = "" } { loop = loop "\n" $0 } /^\tj/ && loop ~ /vfmadd/ { print loop; exit }' \
// RUN:   %t.s > %t.loop
// RUN: FileCheck %s --check-prefix=V4 --implicit-check-not='(%%rsp)' < %t.loop
// V4-COUNT-96: vfmadd231ps {{.*}}zmm
// RUN: llvm-mca -mcpu=skylake-avx512 -iterations=100 %t.loop | FileCheck %s --check-prefix=MCA
// MCA: Total Cycles: {{(48|49|50)[0-9][0-9]$}}

!x = tensor<96x256xf32>
!w = tensor<256x256xf32>
kiln.param @w names ["w"] = dense<1.0> : !w

func.func @forward(%x: !x) -> !x {
  %w = kiln.read @w : !w
  %0 = kiln.matmul %x, %w : (!x, !w) -> !x
  return %0 : !x
}
