// RUN: kiln-opt %s --kiln-mixed-precision=report 2>&1 | FileCheck %s --check-prefix=REPORT
// RUN: kiln-opt %s --kiln-mixed-precision=fp32-ops=matmul | FileCheck %s --check-prefix=NONE
// RUN: kiln-opt %s --kiln-mixed-precision=half-ops=tanh | FileCheck %s --check-prefix=TANH
// RUN: kiln-opt %s --kiln-mixed-precision='fp32-modules=*.0' | FileCheck %s --check-prefix=NONE
// RUN: kiln-opt %s --kiln-mixed-precision='fp32-modules=layers half-modules=layers.1' \
// RUN:   | FileCheck %s --check-prefix=SECOND

// RUN: not kiln-opt %s --kiln-mixed-precision=fp32-ops=matmull 2>&1 | FileCheck %s --check-prefix=KIND
// KIND: 'matmull' is no kind of op with a precision class; did you mean 'matmul'?
// RUN: not kiln-opt %s --kiln-mixed-precision=fp32-modules=layer 2>&1 | FileCheck %s --check-prefix=PATH
// PATH: computes nothing in a module named 'layer'; did you mean 'layers'?
// RUN: not kiln-opt %s --kiln-mixed-precision='fp32-ops=add half-ops=add' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=BOTH
// BOTH: 'add' is to be both fp32 and half
// RUN: not kiln-opt %s --kiln-mixed-precision=dtype=f32 2>&1 | FileCheck %s --check-prefix=DTYPE
// DTYPE: dtype must be f16 or bf16
// RUN: not kiln-opt %s --kiln-mixed-precision --kiln-mixed-precision=dtype=bf16 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TWICE
// TWICE: the model is in mixed f16 already

// REPORT: 50.0% of the weights are stored in f16; 50.0% of matmul and convolution FLOPs read f16 weights
// REPORT: kept in fp32: layers.1.fc: a square or a power (in layers.1
// NONE-NOT: xf16
// TANH: kiln.map tanh {{.*}} (tensor<4x4xf16>) -> tensor<4x4xf16>
// SECOND: kiln.matmul {{.*}} (tensor<4x4xf32>,
// SECOND: kiln.matmul {{.*}} (tensor<4x4xf16>,

!m = tensor<4x4xf32>
kiln.param @a names ["a"] = dense<0.5> : !m
kiln.param @b names ["b"] = dense<0.25> : !m

func.func @forward(%x: !m) -> (!m, !m) {
  %a = kiln.read @a : !m
  %b = kiln.read @b : !m
  %0 = kiln.matmul %x, %a : (!m, !m) -> !m loc("layers.0.fc")
  %1 = kiln.map tanh %0 : (!m) -> !m loc("layers.0")
  %2 = kiln.map mul %0, %0 : (!m, !m) -> !m loc("layers.1")
  %3 = kiln.matmul %2, %b : (!m, !m) -> !m loc("layers.1.fc")
  return %1, %3 : !m, !m
}
