#include "passes/targets/cpu/Tables.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace kiln::cpu {

Value intrinsic(Emitter &emitter, const Twine &name, Type result, ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(emitter, result, emitter.getStringAttr("llvm." + name),
                                       operands)
      .getResult(0);
}

Value multiplyAdd(Emitter &emitter, Value left, Value right, Value sums) {
  return Number(emitter, left).mulAdd({emitter, right}, {emitter, sums});
}

Value addInOrder(Emitter &emitter, Value sums, Value products) {
  Value floats = (Number(emitter, sums) + Number(emitter, products)).asFloat32();
  return Number(emitter, intrinsic(emitter, "arithmetic.fence", floats.getType(), floats)).bits();
}

Table withOtherDTypes(Table table) {
  using enum DType;
  for (Microkernel row : Table(table))
    if (row.product.left == F32 && row.depth == 1)
      for (DType dtype : {F64, I64, I32, I16, I8, U8}) {
        Microkernel &copy = table.emplace_back(row);
        copy.product.left = copy.product.right = copy.product.sums = dtype;
        if (byteWidth(dtype) == 8) {
          copy.columns /= 2;
          copy.lanes /= 2;
          copy.rate /= 2;
        }
      }
  return table;
}

} // namespace kiln::cpu
