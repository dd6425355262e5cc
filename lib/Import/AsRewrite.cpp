#include "lib/Import/AsRewrite.h"

#include "dialects/kiln/Weights.h"

#include "mlir/AsmParser/AsmParser.h"

using namespace mlir;

namespace kiln {

LogicalResult markAsRewrite(ModuleOp module, StringRef description) {
  Attribute about = parseAttribute(description, module.getContext());
  if (!isa_and_present<DictionaryAttr>(about))
    return emitError(UnknownLoc::get(module.getContext()), "--as-rewrite needs a dictionary");
  module->setAttr(kRewriteAttribute, about);
  for (ParamOp param : module.getOps<ParamOp>()) {
    FailureOr<ArrayRef<char>> bytes = bytesOf(param);
    if (failed(bytes))
      return failure();
    ShapedType type = param.getData().getShapedType();
    param.setDataAttr(dtypeOf(type) == DType::Bool
                          ? DenseElementsAttr::get(type, llvm::to_vector_of<bool>(*bytes))
                          : DenseElementsAttr::getFromRawBuffer(type, *bytes));
    param.setNamesAttr(ArrayAttr::get(module.getContext(), {}));
    param.setBuffer(false);
  }
  return success();
}

} // namespace kiln
