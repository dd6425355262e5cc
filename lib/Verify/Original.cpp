#include "lib/Verify/Original.h"

#include "dialects/exec/Ops.h"
#include "dialects/kiln/Signature.h"
#include "dialects/ts/Ops.h"
#include "lib/Import/ModelFormat.h"
#include "lib/Import/ModuleOptions.h"
#include "lib/Runtime/Base/Error.h"
#include "passes/precision/Passes.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;

namespace kiln::verify {
namespace {

InputSpec inputOf(FunctionOpInterface method, unsigned index) {
  Type type = method.getArgumentTypes()[index];
  if (auto tensor = dyn_cast<ts::TensorType>(type))
    type = tensor.getCore();
  std::string name = signature::inputName(method, index);
  if (!type || !isCoreTensor(type))
    throw runtime::Error(runtime::Cause::InvalidArgument, "input '", name, "' has no known type");
  auto path = method.getArgAttrOfType<StringAttr>(index, signature::kPath);
  return {name, path ? path.str() : "", shapeOf(type), dtypeOf(type)};
}

MethodOptions optionsOf(FunctionOpInterface method) {
  MethodOptions options{.name = method.getName().str()};
  for (unsigned index : llvm::seq(method.getNumArguments()))
    options.inputs.push_back(inputOf(method, index));
  auto all = method->getParentOp()->getAttrOfType<DictionaryAttr>(kConstants);
  if (auto constants = all ? all.getAs<DictionaryAttr>(options.name) : nullptr)
    for (NamedAttribute constant : constants)
      if (auto text = dyn_cast<StringAttr>(constant.getValue()))
        options.constants[constant.getName().str()] = text.str();
  return options;
}

} // namespace

bool isModelFile(StringRef path) {
  // A pipe has been read already, and would now never answer.
  if (!llvm::sys::fs::is_regular_file(path))
    return false;
  auto contents = llvm::MemoryBuffer::getFile(path);
  return contents && llvm::expectedToOptional(identifyModel((*contents)->getBuffer()))
                             .value_or(ModelFormat::IR) != ModelFormat::IR;
}

std::string findOriginal(ModuleOp module) {
  auto place = module.getLoc()->findInstanceOf<FileLineColLoc>();
  std::string path = place ? place.getFilename().str() : "";
  if (!isModelFile(path))
    throw runtime::Error(
        runtime::Cause::InvalidArgument, "LibTorch needs the TorchScript or torch.export file",
        path.empty() ? "" : ", which '" + path + "' is not", "; give it as --original FILE");
  return path;
}

PrecisionOptions precisionOf(ModuleOp module) {
  auto name = module->getAttrOfType<StringAttr>(precision::kFormat);
  std::optional<precision::Format> format = name ? precision::Format::parse(name) : std::nullopt;
  if (!format)
    return {};
  return {.settings = precision::Settings{*format}, .bound = {.largest = usualBoundFor(*format)}};
}

ImportOptions importOptionsOf(ModuleOp module) {
  ImportOptions options;
  if (module->hasAttr(ts::kDefaultDType))
    options.defaultDType = ts::defaultDTypeOf(module);
  for (FunctionOpInterface method : module.getOps<FunctionOpInterface>())
    if (method.isPublic() && !isa<exec::KernelOp>(*method) && !exec::preparesWeights(method))
      options.methods.push_back(optionsOf(method));
  return options;
}

} // namespace kiln::verify
