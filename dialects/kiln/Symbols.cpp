#include "dialects/kiln/Symbols.h"

using namespace mlir;

namespace kiln {
namespace {

using Names = std::set<std::string>;

void collect(ArrayRef<Size> sizes, Names &names) {
  for (const Size &size : sizes)
    size.forEachSymbol([&](StringRef name) { names.insert(name.str()); });
}

void collectOwn(Operation *op, Names &names) {
  for (Type type : op->getResultTypes())
    if (isa<RankedTensorType>(type))
      collect(shapeOf(type), names);
  for (NamedAttribute attribute : op->getAttrs()) {
    if (auto size = dyn_cast<SizeAttr>(attribute.getValue()))
      collect(size.getValue(), names);
    if (auto shape = dyn_cast<ShapeAttr>(attribute.getValue()))
      collect(shape.getValue(), names);
  }
}

LogicalResult requireDefined(Operation *op, const Names &used, const Names &defined) {
  for (const std::string &name : used)
    if (!defined.contains(name))
      return op->emitError() << "the size '" << name << "' is used before it is defined";
  return success();
}

LogicalResult verifyBlock(Block &block, Names defined) {
  for (Operation &op : block) {
    Names used;
    auto define = [&](ArrayAttr names) {
      for (StringRef name : names.getAsValueRange<StringAttr>())
        defined.insert(name.str());
    };
    if (auto loop = dyn_cast<WhileOp>(op)) {
      collect(loop.getInitial(), used);
      if (failed(requireDefined(&op, used, defined)))
        return failure();
      define(loop.getDefines());
    }
    for (Region &region : op.getRegions())
      if (failed(verifyBlock(region.front(), defined)))
        return failure();
    if (auto branch = dyn_cast<IfOp>(op)) {
      collect(branch.getCondition(), used);
      if (failed(requireDefined(&op, used, defined)))
        return failure();
      define(branch.getDefines());
    }
    if (auto bind = dyn_cast<BindOp>(op))
      defined.insert(bind.getSymbol().str());
    if (isa<ReadStateOp>(op))
      collectOwn(&op, defined);
    collectOwn(&op, used);
    if (failed(requireDefined(&op, used, defined)))
      return failure();
  }
  return success();
}

} // namespace

std::set<std::string> symbolsUsedIn(Operation *op) {
  Names names;
  op->walk([&](Operation *nested) { collectOwn(nested, names); });
  op->walk([&](Block *block) {
    for (Type type : block->getArgumentTypes())
      collect(shapeOf(type), names);
  });
  return names;
}

SmallVector<std::string> inputSymbolsOf(FunctionOpInterface method) {
  SmallVector<std::string> names;
  for (Type type : method.getArgumentTypes())
    for (const Size &size : shapeOf(type))
      if (auto name = size.symbolName(); name && !llvm::is_contained(names, *name))
        names.push_back(name->str());
  return names;
}

std::optional<std::string> whyNotInputSizes(ArrayRef<Size> sizes) {
  auto isProductOfNames = [](const Size::Term &term) {
    return term.coefficient > 0 && llvm::all_of(term.factors, [](const auto &factor) {
             return factor->kind == Atom::Kind::Symbol;
           });
  };
  Names alone;
  for (const Size &size : sizes)
    if (std::optional<StringRef> name = size.symbolName())
      alone.insert(name->str());
  for (const Size &size : sizes) {
    if (size.constantTerm() < 0 || !llvm::all_of(size.variableTerms(), isProductOfNames))
      return "an input's size must be a sum or product of names and numbers, not " + size.str();
    Names used;
    collect(size, used);
    for (const std::string &name : used)
      if (!alone.contains(name))
        return "the size " + size.str() + " uses '" + name +
               "', which no input has on its own; give that whole size a name instead";
  }
  return std::nullopt;
}

LogicalResult verifySymbolsAreDefined(FunctionOpInterface method) {
  Shape sizes;
  for (Type type : method.getArgumentTypes())
    sizes.append(shapeOf(type));
  if (std::optional<std::string> problem = whyNotInputSizes(sizes))
    return method.emitError(*problem);
  SmallVector<std::string> inputs = inputSymbolsOf(method);
  return verifyBlock(method.front(), Names(inputs.begin(), inputs.end()));
}

} // namespace kiln
