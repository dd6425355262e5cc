#include "lib/Import/ModuleOptions.h"

#include "dialects/kiln/Signature.h"
#include "dialects/ts/Ops.h"
#include "lib/Support/CommandLine.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace kiln {

std::vector<std::string> namedSizes(ModuleOp module) {
  std::vector<std::string> names;
  for (auto method : module.getOps<func::FuncOp>()) {
    for (Type type : method.getArgumentTypes()) {
      if (auto tensor = dyn_cast<ts::TensorType>(type))
        type = tensor.getCore();
      if (!type || !isCoreTensor(type))
        continue;
      for (const Size &size : shapeOf(type))
        if (auto name = size.symbolName(); name && !llvm::is_contained(names, *name))
          names.push_back(name->str());
    }
  }
  return names;
}

static void recordConstants(ModuleOp module, ArrayRef<MethodOptions> methods) {
  Builder builder(module);
  NamedAttrList all;
  for (const MethodOptions &method : methods) {
    NamedAttrList constants;
    for (const auto &[path, text] : method.constants)
      constants.set(path, builder.getStringAttr(text));
    if (!constants.empty())
      all.set(method.name, builder.getDictionaryAttr(constants));
  }
  if (!all.empty())
    module->setAttr(kConstants, builder.getDictionaryAttr(all));
}

llvm::Error recordOptions(ModuleOp module, const ImportOptions &options) {
  recordConstants(module, options.methods);
  if (options.defaultDType)
    module->setAttr(ts::kDefaultDType,
                    StringAttr::get(module.getContext(), nameOf(*options.defaultDType)));
  std::vector<std::string> names = namedSizes(module);
  NamedAttrList all(module->getAttrOfType<DictionaryAttr>(signature::kBounds));
  for (const auto &[name, bounds] : options.bounds) {
    if (!llvm::is_contained(names, name))
      return llvm::createStringError("--dim " + name + ": no input has a size of that name" +
                                     didYouMean(name, names));
    all.set(name, DenseI64ArrayAttr::get(module.getContext(), {bounds.min, bounds.max}));
  }
  if (!all.empty())
    module->setAttr(signature::kBounds, all.getDictionary(module.getContext()));
  return llvm::Error::success();
}

} // namespace kiln
