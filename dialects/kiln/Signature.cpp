#include "dialects/kiln/Signature.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::signature {

std::string inputName(FunctionOpInterface method, unsigned index) {
  auto name = method.getArgAttrOfType<StringAttr>(index, kName);
  return name ? name.str() : "input" + std::to_string(index);
}

Range rangeOf(FunctionOpInterface method, StringRef size) {
  auto bounds = method->getParentOp()->getAttrOfType<DictionaryAttr>(kBounds);
  auto range = bounds ? bounds.getAs<DenseI64ArrayAttr>(size) : nullptr;
  return range && range.size() == 2 ? Range{range[0], range[1]} : Range();
}

/// Named sizes may be spelt differently, and be equal at run time.
static bool fits(Type value, Type input) {
  return getElementTypeOrSelf(value) == getElementTypeOrSelf(input) &&
         succeeded(verifyCompatibleShape(value, input));
}

LogicalResult verifyWrites(FunctionOpInterface method) {
  ArrayRef<Type> inputs = method.getArgumentTypes();
  for (auto [index, type] : llvm::enumerate(method.getResultTypes())) {
    Attribute attribute = method.getResultAttr(index, kWrites);
    if (!attribute)
      continue;
    auto input = dyn_cast<IntegerAttr>(attribute);
    if (!input || !input.getType().isSignlessInteger(64) || input.getValue().uge(inputs.size()) ||
        !fits(type, inputs[input.getInt()]))
      return method.emitError() << kWrites << " on result " << index
                                << " must be the index of an input of the same type";
  }
  return success();
}

} // namespace kiln::signature
