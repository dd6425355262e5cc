// Without a product or a table, there is nothing to gain. The first line names the precision.
// RUN: kiln-opt %s | tail -n +2 > %t
// RUN: kiln-opt %s --kiln-mixed-precision | tail -n +2 | diff - %t
// RUN: kiln-opt %s --kiln-quantize | tail -n +2 | diff - %t
// RUN: kiln-opt %s --kiln-narrow-64bit | tail -n +2 | diff - %t

!m = tensor<4x64xf32>
!i = tensor<4x4xi32>
kiln.param @scale names ["scale"] = dense<0.5> : !m
func.func @forward(%x: !m, %counts: !i) -> (!m, !i) {
  %scale = kiln.read @scale : !m
  %0 = kiln.normalize centered %x epsilon 1.0e-5 : (!m) -> !m
  %1 = kiln.map mul %0, %scale : (!m, !m) -> !m
  %2 = kiln.softmax %1 : (!m) -> !m
  %3 = kiln.matmul %counts, %counts : (!i, !i) -> !i
  return %2, %3 : !m, !i
}
