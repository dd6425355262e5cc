// RUN: env PASS_FLAG=silent not kiln-opt %s --plugin %build/lib/libKilnFaultyPlugin.so \
// RUN:   --kiln-frontend 2>&1 | FileCheck %s
// CHECK: error: no support for this call of faulty::fail, whose definition threw: oops

!x = !ts.tensor<[3], f32>
func.func @forward(%x: !x) -> !ts.tensor {
  %y = ts.op "faulty::fail"(%x) : (!x) -> !ts.tensor
  return %y : !ts.tensor
}
