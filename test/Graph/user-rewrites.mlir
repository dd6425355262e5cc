// RUN: rm -rf %t && split-file %s %t && cd %t

// RUN: kiln-opt graph.mlir --rewrites good.pdll 2>&1 | FileCheck %s
// CHECK: good.pdll:{{.*}}warning: the rewrite 'OnlyHalf' matched nothing
// CHECK-LABEL: @square
// CHECK-NEXT: kiln.map mul %arg0, %arg0
// CHECK-NEXT: kiln.constant 3.0
// CHECK-NEXT: kiln.map pow
// CHECK-LABEL: @factor
// CHECK-NEXT: %[[SUM:.*]] = kiln.map add %arg1, %arg2
// CHECK-NEXT: %[[PRODUCT:.*]] = kiln.matmul %arg0, %[[SUM]]
// CHECK-NEXT: return %[[PRODUCT]]
// CHECK-LABEL: @in_a_branch
// CHECK-NEXT: kiln.if
// CHECK-NEXT: kiln.softmax safe %arg0

// RUN: kiln-compile --list-rewrites --rewrites good.pdll | FileCheck %s --check-prefix=LIST
// LIST: form-attention: A matmul
// LIST: Square: From good.pdll
// LIST: good.pdll:{{[0-9]+}}: From good.pdll

// RUN: kiln-compile graph.mlir --rewrites=good.pdll --disable-rewrites Square,OnlyHalf \
// RUN:   --trace-rewrites --emit=kiln 2>&1 | FileCheck %s --check-prefix=TRACE
// TRACE-NOT: {{Square|OnlyHalf}}
// TRACE: graph.mlir:{{.*}} applied Factor
// TRACE: kiln.constant 2.0

// RUN: not kiln-compile graph.mlir --rewrites good.pdll --disable-rewrites Sqare 2>&1 \
// RUN:   | FileCheck %s --check-prefix=NAME
// NAME: no rewrite is named 'Sqare'{{.*}}did you mean 'Square'?

//--- good.pdll
#include "kiln.pdll"

Pattern Square => replace Pow(x: Value, Constant(attr<"2">)) with makeMul(x, x);

Pattern Factor {
  let left = op<kiln.matmul>(x: Value, a: Value);
  let right = op<kiln.matmul>(x, b: Value);
  HasOneUse(left);
  replace Add(left, right) with makeMatmul(x, makeAdd(a, b));
}

Pattern OnlyHalf {
  let x: Value;
  HasDType(x, attr<"\"f16\"">);
  replace Pow(x, _: Value) with x;
}

Pattern => replace op<kiln.softmax>(Neg(Neg(x: Value))) with op<kiln.softmax>(x) {safe};

//--- graph.mlir
!v = tensor<?xf32, #kiln.shape<"n">>
!m = tensor<2x2xf32>

func.func @square(%x: !v) -> !v {
  %two = kiln.constant 2.0 : f32 -> !v
  %0 = kiln.map pow %x, %two : (!v, !v) -> !v
  %three = kiln.constant 3.0 : f32 -> !v
  %1 = kiln.map pow %0, %three : (!v, !v) -> !v
  return %1 : !v
}

func.func @factor(%x: !m, %a: !m, %b: !m) -> !m {
  %0 = kiln.matmul %x, %a : (!m, !m) -> !m
  %1 = kiln.matmul %x, %b : (!m, !m) -> !m
  %2 = kiln.map add %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

func.func @in_a_branch(%x: !v) -> !v {
  %0 = kiln.if <"lt(n, 4)"> defines [] -> !v {
    %1 = kiln.map neg %x : (!v) -> !v
    %2 = kiln.map neg %1 : (!v) -> !v
    %3 = kiln.softmax %2 : (!v) -> !v
    kiln.yield <> %3 : !v
  } else {
    kiln.yield <> %x : !v
  }
  return %0 : !v
}
