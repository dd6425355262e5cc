// Nothing here is made from parameters alone.
// RUN: kiln-opt %s -o %t.read
// RUN: kiln-opt %s --kiln-hoist-weights | diff - %t.read

// Nor is there anything for a layout to change.
// RUN: tail -n +2 %t.read > %t.body
// RUN: kiln-opt %s --kiln-cpu-layout=cpu=x86-64-v3 -o %t.cpu
// RUN: tail -n +2 %t.cpu | diff - %t.body
// RUN: kiln-opt %s --kiln-cuda-layout -o %t.cuda
// RUN: tail -n +2 %t.cuda | diff - %t.body

// A schedule that is written down stays, though it is not the cheapest.
// RUN: kiln-opt %t.cpu --kiln-fuse --kiln-schedule -o %t.cheapest
// RUN: sed 's/vectors<lanes = 8>/vectors<lanes = 1>/' %t.cheapest > %t.chosen
// RUN: not diff %t.cheapest %t.chosen
// RUN: kiln-opt %t.chosen --kiln-fuse --kiln-schedule | diff - %t.chosen

// Only a matmul's operand is packed.
// RUN: kiln-opt %t.chosen --kiln-pack | diff - %t.chosen

// Memory is planned once, and the inputs' and the parameter's is never given to a result.
// RUN: kiln-opt %t.chosen --kiln-plan-memory -o %t.planned
// RUN: kiln-opt %t.planned --kiln-plan-memory | diff - %t.planned
// RUN: FileCheck %s --implicit-check-not=tied < %t.planned
// CHECK: %[[OUTPUT:.*]] = exec.output_buffer 0
// CHECK: exec.dispatch @softmax_0({{.*}}) into(%[[OUTPUT]])

!m = tensor<2x64xf32>
kiln.param @w names ["w"] = dense<1.0> : !m
func.func @forward(%x: !m) -> !m {
  %w = kiln.read @w : !m
  %0 = kiln.map mul %x, %w : (!m, !m) -> !m
  %1 = kiln.softmax %0 : (!m) -> !m
  return %1 : !m
}
