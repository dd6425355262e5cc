// What the importer does for code outside Kiln.

#include "lib/Import/Extensions.h"

#include "kiln/import.h"
#include "lib/Import/Import.h"
#include "lib/Import/TorchModel.h"
#include "lib/Plugin/Plugins.h"

#include <torch/csrc/jit/frontend/function_schema_parser.h>

namespace kiln {
namespace {

c10::FunctionSchema parseSchema(const std::string &text) {
  try {
    return torch::jit::parseSchema(text);
  } catch (const std::exception &error) {
    throw ImportError("a plugin's schema '" + text + "' is not valid: " + messageOf(error));
  }
}

} // namespace

void declareAddedOperators() {
  for (const std::string &text : addedSchemas()) {
    c10::FunctionSchema schema = parseSchema(text);
    // The operator's own library may be loaded, and only that can serve --verify.
    if (torch::jit::findOperatorFor(schema.operator_name()))
      continue;
    auto refuse = [name = schema.name()](torch::jit::Stack &) {
      throw std::runtime_error("it has no implementation of " + name +
                               "; link the plugin with that operator's library");
    };
    torch::jit::registerOperator({text, refuse, c10::AliasAnalysisKind::FROM_SCHEMA});
  }
}

mlir::OwningOpRef<mlir::ModuleOp> importTorchScript(llvm::StringRef path,
                                                    llvm::ArrayRef<std::string> inputs,
                                                    mlir::MLIRContext &context) {
  MethodOptions forward;
  for (const std::string &input : inputs)
    if (llvm::Error error = parseInputSpec(input).moveInto(forward.inputs.emplace_back())) {
      emitError(mlir::UnknownLoc::get(&context), toString(std::move(error)));
      return nullptr;
    }
  return importModel(path, {.methods = {forward}}, context);
}

} // namespace kiln
