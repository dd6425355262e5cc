// Each CPU has its own microkernel, and all have one packing.
// RUN: kiln-opt %s --kiln-cpu-layout='cpu=znver4 peers=portable' --kiln-to-exec | FileCheck %s --check-prefixes=X86,VNNI
// RUN: kiln-opt %s --kiln-cpu-layout='cpu=haswell peers=portable' --kiln-to-exec | FileCheck %s --check-prefixes=X86,AVX2
// VNNI: microkernel = "u8i8_6x64"{{.*}}packing = <columns = 16, depth = 4>
// AVX2: microkernel = "i16i8_6x16"{{.*}}packing = <columns = 16, depth = 4>
// X86:  exec.unpack {{.*}} <columns = 16, depth = 4>

// RUN: kiln-opt %s --kiln-cpu-layout='cpu=neoverse-v1 peers=neoverse-n1' --kiln-to-exec | FileCheck %s --check-prefixes=ARM,V1
// RUN: kiln-opt %s --kiln-cpu-layout='cpu=neoverse-n1 peers=neoverse-v1' --kiln-to-exec | FileCheck %s --check-prefixes=ARM,N1
// V1:  microkernel = "u8i8_6x16_squares"
// N1:  kiln.map xor
// N1:  microkernel = "i8i8_5x16"{{.*}}packing = <columns = 16, depth = 8>
// ARM: exec.unpack {{.*}} <columns = 16, depth = 8>

// RUN: kiln-compile %s --cpu 'Neoverse-V1, ARMv8.4-A' -o %t.kiln 2>&1 | FileCheck %s --check-prefix=LEAST
// LEAST: needs an armv8-a+dotprod CPU
// RUN: kiln-run %t.kiln --describe | FileCheck %s --check-prefix=LISTED
// LISTED: "variants"
// LISTED: "cpu": "armv8-a+i8mm"
// LISTED: "cpu": "armv8-a+dotprod"

// CPUs that would run the same code make a plain artifact.
// RUN: kiln-compile %s --cpu haswell,skylake,haswell -o %t.kiln
// RUN: kiln-run %t.kiln --describe | FileCheck %s --check-prefix=ONE --implicit-check-not=variants
// ONE: "cpu": "x86-64-v3"

// RUN: not kiln-compile %s --cpu haswell,neoverse-v1 2>&1 | FileCheck %s --check-prefix=MIXED
// MIXED: an artifact has one architecture, but 'haswell' is x86_64 and 'neoverse-v1' is aarch64
// RUN: not kiln-compile %s --cpu haswell,generic 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: unknown CPU 'generic'
// RUN: not kiln-compile %s --cpu , 2>&1 | FileCheck %s --check-prefix=EMPTY
// EMPTY: unknown CPU ','
// RUN: not kiln-compile %s --cpu portable --emit asm 2>&1 | FileCheck %s --check-prefix=EMIT
// EMIT: this --emit takes one CPU
// RUN: not kiln-compile %s --cpu portable --save-schedules %t.json 2>&1 | FileCheck %s --check-prefix=SAVE
// SAVE: --save-schedules takes one CPU
// RUN: kiln-compile %s --cpu x86-64 --emit exec | not kiln-compile - --cpu portable -o %t.kiln 2>&1 | FileCheck %s --check-prefix=RESUME
// RESUME: this IR is already laid out

func.func @forward(%x: tensor<24x64xui8>, %w: tensor<64x192xi8>) -> tensor<24x192xi32> {
  %0 = kiln.matmul %x, %w : (tensor<24x64xui8>, tensor<64x192xi8>) -> tensor<24x192xi32>
  return %0 : tensor<24x192xi32>
}
