// RUN: kiln-compile %s --emit=dot --cpu x86-64 | FileCheck %s
// RUN: kiln-compile %s --emit=dot --target cuda | FileCheck %s

// CHECK: digraph model {
// CHECK: [[X:n[0-9]+]] [label="a \"quoted\" name\nf32[n, 4]"
// CHECK: subgraph cluster
// CHECK-NEXT: label="softmax
// CHECK-NEXT: [[SOFTMAX:n[0-9]+]] [label="softmax\nf32[n, 4]"
// CHECK-NEXT: [[CAST:n[0-9]+]] [label="cast\nf16[n, 4]"
// CHECK-NEXT: }
// CHECK-NEXT: [[OUTPUT:n[0-9]+]] [label="output0\nf16[n, 4]"
// CHECK: [[X]] -> [[SOFTMAX]];
// CHECK-NEXT: [[SOFTMAX]] -> [[CAST]];
// CHECK-NEXT: [[CAST]] -> [[OUTPUT]];

!full = tensor<?x4xf32, #kiln.shape<"n", 4>>
!half = tensor<?x4xf16, #kiln.shape<"n", 4>>

func.func @forward(%x: !full {kiln.name = "a \"quoted\" name"}) -> !half {
  %0 = kiln.softmax %x : (!full) -> !full
  %1 = kiln.cast %0 : (!full) -> !half
  return %1 : !half
}
