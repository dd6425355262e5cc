// RUN: kiln-opt %s --plugin %build/lib/libKilnWritingPlugin.so --kiln-frontend | FileCheck %s

!x = !ts.tensor<[3], f32>

// CHECK-LABEL: func @forward
// CHECK-SAME:    {kiln.writes = 0 : i64}
// CHECK:         %[[SCALED:.*]] = kiln.map mul %arg0
// CHECK:         return %[[SCALED]]
func.func @forward(%x: !x) {
  %s = ts.constant float 3.0
  %unused = ts.op "edit::scale_"(%x, %s) : (!x, !ts.float) -> !ts.tensor
  return
}
