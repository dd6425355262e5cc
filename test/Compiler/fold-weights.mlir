// RUN: kiln-compile %s --emit=linalg --fold-weights | FileCheck %s
// CHECK: arith.constant dense<{{\[}}[-1.0{{.*}}, -3.0{{.*}}], [-2.0{{.*}}, -4.0{{.*}}]]>
// CHECK-NOT: {{linalg.transpose|arith.negf}}
// CHECK: linalg.matmul

// What is used as it is stays, and what is not read any more goes.
// RUN: kiln-compile %s --emit=kiln --fold-weights -o %t.mlir
// RUN: FileCheck %s --check-prefix=KILN --implicit-check-not=exec. --implicit-check-not='@w names' < %t.mlir
// RUN: kiln-compile %t.mlir -o %t.kiln
// KILN: kiln.param @w.folded names []
// KILN: kiln.param @bias names ["bias"]

// RUN: not kiln-compile %s --fold-weights 2>&1 | FileCheck %s --check-prefix=ARTIFACT
// ARTIFACT: --fold-weights needs --emit=linalg or --emit=kiln
// RUN: not kiln-compile %s --expand-softmax 2>&1 | FileCheck %s --check-prefix=SOFTMAX
// SOFTMAX: --expand-softmax needs --emit=linalg

!t = tensor<2x2xf32>
kiln.param @w names ["w"] = dense<[[1.0, 2.0], [3.0, 4.0]]> : !t
kiln.param @bias names ["bias"] = dense<0.5> : !t

func.func @forward(%x: !t) -> !t {
  %w = kiln.read @w : !t
  %bias = kiln.read @bias : !t
  %0 = kiln.map neg %w : (!t) -> !t
  %1 = kiln.permute %0 [1, 0] : (!t) -> !t
  %2 = kiln.matmul %x, %1 : (!t, !t) -> !t
  %3 = kiln.map add %2, %bias : (!t, !t) -> !t
  return %3 : !t
}
