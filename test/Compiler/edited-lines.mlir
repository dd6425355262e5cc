// An error names the line of the IR beside the place in the model that the op states.

// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: sed 's/map neg %%x/map add %%x/' %s > invalid.mlir
// RUN: not kiln-compile invalid.mlir 2>&1 | FileCheck %s --check-prefix=INVALID
// RUN: not kiln-opt invalid.mlir 2>&1 | FileCheck %s --check-prefix=INVALID

// So does one from a pass.
// RUN: sed 's|^// LATER||' %s > later.mlir
// RUN: not kiln-compile later.mlir 2>&1 | FileCheck %s --check-prefix=PASS
// RUN: not kiln-opt later.mlir --kiln-frontend 2>&1 | FileCheck %s --check-prefix=PASS

// IR that is written again has only the model's places.
// RUN: kiln-compile %s --emit=kiln | FileCheck %s --check-prefix=CLEAN
// RUN: kiln-opt %s --mlir-print-debuginfo | FileCheck %s --check-prefix=CLEAN
// CLEAN: kiln.map neg %arg0 {{.*}} loc(#[[OP:loc[0-9]*]])
// CLEAN: #[[OP]] = loc("head"(

func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  // INVALID: model.py:41:12: error: 'kiln.map' op
  // INVALID: invalid.mlir:[[@LINE+1]]:8: note: from this line of the IR
  %0 = kiln.map neg %x : (tensor<4xf32>) -> tensor<4xf32> loc("head"("model.py":41:12))
  return %0 : tensor<4xf32>
}

// PASS: model.py:7:3: error: no support for aten::nonesuch
// PASS: later.mlir:[[@LINE+2]]:7: note: from this line of the IR
// LATER func.func @other(%x: !ts.tensor<[4], f32>) -> !ts.tensor {
// LATER %0 = ts.op "aten::nonesuch"(%x) : (!ts.tensor<[4], f32>) -> !ts.tensor loc("model.py":7:3)
// LATER return %0 : !ts.tensor
// LATER }
