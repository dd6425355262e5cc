// RUN: kiln-opt %s --kiln-infer-types --kiln-functionalize --kiln-differentiate | FileCheck %s

// RUN: not kiln-opt %s --kiln-differentiate 2>&1 | FileCheck %s --check-prefix=TYPES
// TYPES: error: --kiln-differentiate needs types: run --kiln-infer-types first
// RUN: not kiln-opt %s --kiln-infer-types --kiln-differentiate 2>&1 \
// RUN:   | FileCheck %s --check-prefix=WRITES
// WRITES: error: --kiln-differentiate needs tensors that never change: run --kiln-functionalize
// RUN: not kiln-opt %s --kiln-infer-types --kiln-functionalize --kiln-ts-to-core 2>&1 \
// RUN:   | FileCheck %s --check-prefix=LEFT
// LEFT: error: --kiln-ts-to-core takes no gradients: run --kiln-differentiate first

// CHECK: %[[X:.*]] = ts.op "kiln::track"(%arg0)
// CHECK: %[[Y:.*]] = ts.op "aten::sin"(%[[X]])
// CHECK: ts.constant str "aten::neg"
// CHECK: ts.op "kiln::pull_back"({{.*}}, %[[Y]])
// CHECK: ts.constant str "aten::sin"
// CHECK: ts.op "kiln::pull_back"({{.*}}, %[[X]])
// CHECK-NOT: aten::grad
func.func @forward(%x: !ts.tensor<[], f32>) -> !ts.list {
  %true = ts.constant bool true
  %none = ts.constant none
  %0 = ts.op "aten::requires_grad_"(%x, %true) : (!ts.tensor<[], f32>, !ts.bool) -> !ts.tensor
  %1 = ts.op "aten::sin"(%x) : (!ts.tensor<[], f32>) -> !ts.tensor
  %2 = ts.op "aten::neg_"(%1) : (!ts.tensor) -> !ts.tensor
  %outputs = ts.list [%1] : !ts.tensor
  %inputs = ts.list [%x] : !ts.tensor<[], f32>
  %3 = ts.op "aten::grad"(%outputs, %inputs, %none, %none, %true, %true)
      : (!ts.list, !ts.list, !ts.none, !ts.none, !ts.bool, !ts.bool) -> !ts.list
  return %3 : !ts.list
}
