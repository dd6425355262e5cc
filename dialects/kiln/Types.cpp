#include "dialects/kiln/Ops.h"
#include "dialects/kiln/SizeSyntax.h"
#include "dialects/kiln/Version.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace llvm {
// NOLINTNEXTLINE(readability-identifier-naming)
static hash_code hash_value(const kiln::Shape &shape) { return hash_combine_range(shape); }
} // namespace llvm

#include "dialects/kiln/Dialect.cpp.inc"
#include "dialects/kiln/Enums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/kiln/Attributes.cpp.inc"

namespace kiln {

ParseResult parseSize(AsmParser &parser, Size &size) {
  SMLoc location = parser.getCurrentLocation();
  std::string text;
  if (failed(parser.parseOptionalString(&text))) {
    int64_t value = 0;
    ParseResult result = parser.parseInteger(value);
    size = value;
    return result;
  }
  std::optional<Size> parsed = Size::parse(text);
  if (!parsed)
    return parser.emitError(location, "cannot read the size expression '") << text << "'";
  size = *parsed;
  return success();
}

void printSize(AsmPrinter &printer, const Size &size) {
  if (size.isConstant())
    printer << size.constantTerm();
  else
    printer.printString(size.str());
}

void KilnDialect::initialize() {
  addAttributes<SizeAttr, ShapeAttr>();
  addInterfaces<VersionedBytecode>();
  addOperations<
#define GET_OP_LIST
#include "dialects/kiln/Ops.cpp.inc"
      >();
}

Attribute SizeAttr::parse(AsmParser &parser, Type) {
  Size size;
  if (parser.parseLess() || parseSize(parser, size) || parser.parseGreater())
    return {};
  return get(parser.getContext(), size);
}

void SizeAttr::print(AsmPrinter &printer) const {
  printer << "<";
  printSize(printer, getValue());
  printer << ">";
}

Attribute ShapeAttr::parse(AsmParser &parser, Type) {
  Shape shape;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     [&] { return parseSize(parser, shape.emplace_back()); }))
    return {};
  return get(parser.getContext(), shape);
}

void ShapeAttr::print(AsmPrinter &printer) const {
  printer << "<";
  llvm::interleaveComma(getValue(), printer, [&](const Size &size) { printSize(printer, size); });
  printer << ">";
}

RankedTensorType tensorType(ArrayRef<Size> shape, DType dtype, MLIRContext *context) {
  auto dims = llvm::map_to_vector(
      shape, [](const Size &size) { return size.constant().value_or(ShapedType::kDynamic); });
  Attribute encoding;
  if (!ShapedType::isStaticShape(dims))
    encoding = ShapeAttr::get(context, Shape(shape));
  return RankedTensorType::get(dims, toType(dtype, context), encoding);
}

bool isCoreTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !toDType(tensor.getElementType()))
    return false;
  if (tensor.hasStaticShape())
    return !tensor.getEncoding();
  auto encoding = dyn_cast_if_present<ShapeAttr>(tensor.getEncoding());
  return encoding && llvm::equal(encoding.getValue(), tensor.getShape(), [](auto &size, auto dim) {
           return size.constant().value_or(ShapedType::kDynamic) == dim;
         });
}

Shape shapeOf(Type type) {
  auto tensor = cast<RankedTensorType>(type);
  if (Attribute encoding = tensor.getEncoding())
    return cast<ShapeAttr>(encoding).getValue();
  return Shape(tensor.getShape().begin(), tensor.getShape().end());
}

DType dtypeOf(Type type) { return *toDType(cast<RankedTensorType>(type).getElementType()); }

} // namespace kiln
