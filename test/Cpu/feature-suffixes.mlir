// The names that Kiln gives to CPUs name them to it too.
// DEFINE: %{for} = kiln-opt %s --kiln-cpu-layout=cpu

// RUN: %{for}=armv8-a+dotprod | FileCheck %s --check-prefix=DOT
// RUN: %{for}=ARMv8.2-A+FP16+DotProd | FileCheck %s --check-prefix=DOT
// RUN: %{for}=armv8-a+neon+i8mm+dotprod+noi8mm | FileCheck %s --check-prefix=DOT
// DOT: "armv8-a+dotprod"

// RUN: %{for}=armv8-a+fp16fml+dotprod+i8mm+bf16 | FileCheck %s --check-prefix=ALL
// ALL: "armv8-a+fp16fml+dotprod+i8mm+bf16"

// RUN: %{for}=x86-64-v4+avx512vnni+avx512bf16 | FileCheck %s --check-prefix=X86
// RUN: %{for}=X86_64_v4+avx512vnni+avx512bf16 | FileCheck %s --check-prefix=X86
// X86: "x86-64-v4+avx512vnni+avx512bf16"

// RUN: not %{for}=armv8-a+dotprod+dotprd 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not %{for}=x86-64-v3+dotprd 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: unknown feature 'dotprd' in the CPU '{{.*}}+dotprd'

// RUN: not %{for}=x86-64-v3+avx512vnni 2>&1 | FileCheck %s --check-prefix=NARROW
// RUN: not %{for}=x86-64-v2+avxvnni 2>&1 | FileCheck %s --check-prefix=NARROW
// NARROW: cannot add the feature 'avx{{.*}}vnni' in the CPU

func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
