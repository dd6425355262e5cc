// DEFINE: %{compile} = not kiln-compile %s -o %t --plugin %build/lib/libKilnFaultyPlugin.so

// RUN: env PASS_FLAG=silent %{compile} 2>&1 | FileCheck %s --check-prefix=SILENT
// SILENT: the pass {{.*}}Silent failed, and did not say why

// RUN: env PASS_FLAG=kiln-simplify %{compile} 2>&1 | FileCheck %s --check-prefix=TAKEN
// TAKEN: its pass 'kiln-simplify' has a name that is kept for Kiln's own

func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
