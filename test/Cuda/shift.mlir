// PTX takes 32 bits of a shift's amount, so an amount of 2^32 + 1 must be caught before it is cut.
// RUN: kiln-compile %s --emit=ptx | FileCheck %s
// CHECK: setp.{{(lt|gt)}}.u64 {{.*}}, {{64|63}};
// CHECK: selp.b64 [[OPERAND:%rd[0-9]+]],
// CHECK: shl.b64 %rd{{[0-9]+}}, [[OPERAND]],

!i = tensor<i64>
func.func @forward(%x: !i, %amount: !i) -> !i {
  %0 = kiln.map shl %x, %amount : (!i, !i) -> !i
  return %0 : !i
}
