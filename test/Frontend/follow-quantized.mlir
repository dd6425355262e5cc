// RUN: kiln-opt %s --kiln-follow-quantized | FileCheck %s
// RUN: kiln-opt %s --kiln-follow-quantized --kiln-follow-quantized | FileCheck %s

// CHECK-LABEL: func @forward
// CHECK:         ts.op "aten::quantize_per_tensor"(%arg0, %[[SCALE:arg[0-9]]], %[[ZERO:arg[0-9]]],
// CHECK-NEXT:    %[[GELU:.*]] = ts.op "aten::gelu"
// CHECK-NEXT:    ts.op "kiln::requantize_"(%[[GELU]], %[[SCALE]], %[[ZERO]])
// CHECK-NEXT:    %[[AGAIN:.*]] = ts.op "kiln::requantize"(%[[GELU]], %[[SCALE]], %[[ZERO]])
// CHECK-NEXT:    ts.op "quantized::linear"(%[[AGAIN]],
// CHECK-NEXT:    ts.op "quantized::argsort_of_a_quantized_tensor"(
// CHECK-NEXT:    ts.constant bool false
// CHECK-NEXT:    %[[SUM:.*]]:3 = ts.op "kiln::quantized_add"(%[[GELU]], %[[SCALE]], %[[ZERO]],
// CHECK-NEXT:    ts.op "kiln::int_repr"(%[[SUM]]#0, %[[SUM]]#1, %[[SUM]]#2)
// CHECK-NEXT:    ts.op "quantized::tensor_that_is_returned_stored_or_carried_by_a_loop"
// CHECK-NEXT:    return
func.func @forward(%x: !ts.tensor, %scale: !ts.float, %zero: !ts.int, %packed: !ts.tuple) -> !ts.tensor {
  %0 = ts.op "aten::quantize_per_tensor"(%x, %scale, %zero, %zero) : (!ts.tensor, !ts.float, !ts.int, !ts.int) -> !ts.tensor
  %1 = ts.op "aten::gelu"(%0) : (!ts.tensor) -> !ts.tensor
  %2 = ts.op "quantized::linear"(%1, %packed, %scale, %zero) : (!ts.tensor, !ts.tuple, !ts.float, !ts.int) -> !ts.tensor
  %3 = ts.op "aten::argsort"(%2) : (!ts.tensor) -> !ts.tensor
  %4 = ts.op "quantized::add_scalar"(%1, %scale) : (!ts.tensor, !ts.float) -> !ts.tensor
  %5 = ts.op "aten::int_repr"(%4) : (!ts.tensor) -> !ts.tensor
  return %2 : !ts.tensor
}
