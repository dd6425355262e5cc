// RUN: not kiln-opt %s --kiln-promote-scalars 2>&1 | FileCheck %s --check-prefix=TYPES
// RUN: not kiln-opt %s --kiln-functionalize 2>&1 | FileCheck %s --check-prefix=TYPES
// RUN: not kiln-opt %s --kiln-ts-to-core 2>&1 | FileCheck %s --check-prefix=TYPES
// TYPES: error: --kiln-{{.*}} needs types: run --kiln-infer-types first

// RUN: not kiln-opt %s --kiln-infer-types --kiln-ts-to-core 2>&1 | FileCheck %s --check-prefix=WRITES
// WRITES: error: --kiln-ts-to-core needs tensors that never change: run --kiln-functionalize first

// RUN: kiln-opt %s --kiln-infer-types --kiln-functionalize | sed 's/aten::neg/aten::isnan/' \
// RUN:   | not kiln-opt --kiln-ts-to-core 2>&1 | FileCheck %s --check-prefix=ALTERED
// ALTERED: error: this call does not have the results, binds or decisions

func.func @forward(%x: !ts.tensor<[3], f32>) -> !ts.tensor {
  %0 = ts.op "aten::neg_"(%x) : (!ts.tensor<[3], f32>) -> !ts.tensor
  return %0 : !ts.tensor
}
