// RUN: rm -rf %t && split-file %s %t && cd %t
// DEFINE: %{opt} = kiln-opt graph.mlir --plugin %build/lib/libKilnConstraintPlugin.so

// RUN: %{opt} --rewrites fits.pdll | FileCheck %s
// CHECK: kiln.map abs %arg0
// CHECK: kiln.map neg %arg1

// RUN: not kiln-opt graph.mlir --rewrites fits.pdll 2>&1 | FileCheck %s --check-prefix=ABSENT
// ABSENT: 'FitsIn' is not in kiln.pdll{{.*}}a --plugin can add constraints

// RUN: not %{opt} --rewrites throws.pdll 2>&1 | FileCheck %s --check-prefix=THROWS
// THROWS: the rewrite 'P' is not valid: Throws threw: oops

//--- fits.pdll
#include "kiln.pdll"
Constraint FitsIn(x: Value, bytes: Attr);
Pattern { let root = Neg(x: Value); FitsIn(x, attr<"16">); replace root with makeAbs(x); }

//--- throws.pdll
#include "kiln.pdll"
Constraint Throws(root: Op);
Pattern P { let root = Neg(x: Value); Throws(root); replace root with x; }

//--- graph.mlir
func.func @forward(%x: tensor<4xf32>, %y: tensor<5xf32>) -> (tensor<4xf32>, tensor<5xf32>) {
  %0 = kiln.map neg %x : (tensor<4xf32>) -> tensor<4xf32>
  %1 = kiln.map neg %y : (tensor<5xf32>) -> tensor<5xf32>
  return %0, %1 : tensor<4xf32>, tensor<5xf32>
}
