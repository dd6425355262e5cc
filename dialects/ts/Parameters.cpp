// What kiln/dialects.h adds to the weights' own functions.
#include "dialects/kiln/Weights.h"
#include "kiln/dialects.h"

#include "mlir/IR/AsmState.h"

using namespace mlir;

namespace kiln {

ParamOp parameterOf(Value value) {
  auto find = [](auto read) {
    return SymbolTable::lookupNearestSymbolFrom<ParamOp>(read, read.getSymbolAttr());
  };
  if (auto read = value.getDefiningOp<ReadOp>())
    return find(read);
  if (auto read = value.getDefiningOp<ts::ReadOp>())
    return find(read);
  return nullptr;
}

LogicalResult setBytes(ParamOp param, ArrayRef<char> bytes) {
  ShapedType type = param.getData().getShapedType();
  if (Size needed = bytesOf(type); needed != bytes.size())
    return param.emitError() << "parameter '" << param.getSymName() << "' is given " << bytes.size()
                             << " bytes, but its type needs " << needed.str();
  param.setDataAttr(
      makeResource(param.getSymName(), type,
                   HeapAsmResourceBlob::allocateAndCopyWithAlign(bytes, alignof(int64_t))));
  return success();
}

} // namespace kiln
