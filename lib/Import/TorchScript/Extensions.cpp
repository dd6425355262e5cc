// What the importer does for code outside Kiln.

#include "lib/Import/TorchScript/Extensions.h"

#include "dialects/ts/operators/Externs.h"
#include "kiln/import.h"
#include "lib/Import/Import.h"
#include "lib/Import/TorchScript/ExternalKernels.h"
#include "lib/Import/TorchScript/TorchModel.h"
#include "lib/Plugin/Plugins.h"
#include "lib/Plugin/Schema.h"

#include <torch/csrc/jit/frontend/function_schema_parser.h>

namespace kiln {
namespace {

c10::FunctionSchema parseSchema(const std::string &text) {
  try {
    return torch::jit::parseSchema(text);
  } catch (const std::exception &error) {
    throw ImportError("the added schema '" + text + "' is not valid: " + messageOf(error));
  }
}

/// The positions of the arguments that are written to.
llvm::SmallVector<size_t> writtenBy(const c10::FunctionSchema &schema) {
  llvm::SmallVector<size_t> written;
  for (auto [index, argument] : llvm::enumerate(schema.arguments()))
    if (argument.alias_info() && argument.alias_info()->isWrite())
      written.push_back(index);
  return written;
}

bool aliasAlike(const c10::FunctionSchema &a, const c10::FunctionSchema &b) {
  return writtenBy(a) == writtenBy(b) &&
         llvm::equal(a.returns(), b.returns(), [](const auto &x, const auto &y) {
           return !x.alias_info() == !y.alias_info();
         });
}

} // namespace

bool isAdded(const c10::FunctionSchema &schema) {
  std::string name = c10::toString(schema.operator_name());
  return llvm::any_of(addedSchemas(),
                      [&](llvm::StringRef text) { return Schema::nameIn(text) == name; });
}

bool onlyLooksInPlace(const c10::FunctionSchema &schema) {
  llvm::StringRef name = schema.name();
  return name.ends_with('_') && !name.starts_with("aten::") && !name.starts_with("prim::") &&
         !isAdded(schema) && writtenBy(schema) != llvm::SmallVector<size_t>{0};
}

void declareAddedOperators() {
  if (!torch::jit::findOperatorFor({"kiln::extern", ""}))
    torch::jit::registerOperator(
        {ts::kExternSchema.str(), runExtern, c10::AliasAnalysisKind::FROM_SCHEMA});
  for (const std::string &text : addedSchemas()) {
    c10::FunctionSchema schema = parseSchema(text);
    // The operator's own library may be loaded, and only that can serve --verify.
    if (auto known = torch::jit::findOperatorFor(schema.operator_name())) {
      if (!aliasAlike(schema, known->schema()))
        throw ImportError("a plugin's schema '" + text +
                          "' differs in what it writes or returns from LibTorch's, '" +
                          c10::toString(known->schema()) + "'");
      continue;
    }
    auto run = [schema,
                added = findExternOperator(Schema::nameIn(text))](torch::jit::Stack &stack) {
      if (!added)
        throw std::runtime_error("it has no implementation of " + schema.name() +
                                 "; link the plugin with that operator's library");
      runExternOperator(*added, schema, stack);
    };
    torch::jit::registerOperator({text, run, c10::AliasAnalysisKind::FROM_SCHEMA});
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
