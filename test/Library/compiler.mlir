// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: kiln-test-compiler %s --cpu=mine 2> errors | FileCheck %s
// RUN: FileCheck %s --check-prefix=BYTES < errors
// RUN: kiln-run file.kiln --describe | grep x86-64-v2
// RUN: kiln-compile %s -o tool.kiln
// RUN: cmp tool.kiln again.kiln && cmp tool.kiln first.kiln && cmp tool.kiln second.kiln
// RUN: cmp tool.kiln module.kiln && llvm-nm module.o | grep module_kiln_size
// RUN: not ls none.kiln

// CHECK:      file succeeds
// CHECK-NEXT: missing fails
// CHECK-NEXT: error: cannot read 'missing.pt'
// CHECK-NEXT: folder fails
// CHECK-NEXT: error: {{.*}}missing/none.kiln
// CHECK-NEXT: nowhere fails
// CHECK-NEXT: error: no output file is given
// CHECK-NEXT: --help fails
// CHECK-NEXT: error: unknown flag '--help'
// CHECK-NEXT: --precison=bf16 fails
// CHECK-NEXT: error: unknown flag '--precison'; did you mean '--precision'?
// CHECK-NEXT: --cpu fails
// CHECK-NEXT: error: --cpu needs a value
// CHECK-NEXT: --cpu=z80 fails
// CHECK-NEXT: error: {{.*}}unknown CPU 'z80'
// CHECK-NEXT: --tune=soon fails
// CHECK-NEXT: error: 'soon' is not a value of --tune
// CHECK-NEXT: again succeeds
// CHECK-NEXT: first thread succeeds
// CHECK-NEXT: second thread succeeds
// CHECK-NEXT: module succeeds
// CHECK-NEXT: object succeeds
// CHECK-NEXT: inputs fails
// CHECK-NEXT: error: the module is IR, whose signature is fixed
// CHECK-NEXT: null fails
// CHECK-NEXT: error: the module is null
// CHECK-NEXT: unchanged 1, own flag mine

// BYTES: parameter 'w' is given 2 bytes, but its type needs 16

kiln.param @w names ["w"] = dense<2.0> : tensor<4xf32>

func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  %w = kiln.read @w : tensor<4xf32>
  %0 = kiln.map mul %x, %w : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
