// What the rest of Kiln can ask of LibTorch.

#include "lib/Import/LibTorch.h"
#include "lib/Import/ModuleOptions.h"
#include "lib/Import/TorchScript/Describe.h"
#include "lib/Import/TorchScript/Extensions.h"
#include "lib/Import/TorchScript/References.h"
#include "lib/Import/TorchScript/StandIns.h"
#include "lib/Import/TorchScript/Translator.h"
#include "lib/Support/Progress.h"

using namespace mlir;

namespace kiln {
namespace {

/// LibTorch's own errors have a stack trace in their text.
template <typename Work>
auto withPlainErrors(Work work) {
  try {
    return work();
  } catch (const c10::Error &error) {
    throw ImportError(messageOf(error));
  }
}

class LoadedLibTorch : public LibTorch {
public:
  OwningOpRef<ModuleOp> importScript(StringRef path, ModelFormat format,
                                     const ImportOptions &options,
                                     MLIRContext &context) const override {
    auto [module, isTraced] = withPlainErrors([&] {
      TorchModel model(path, format);
      reportStep("translating the model");
      return translate(model, bindMethods(model, options, context),
                       FileLineColLoc::get(&context, path, 0, 0));
    });
    throwIf(recordOptions(*module, options));
    if (std::vector<std::string> names = namedSizes(*module); isTraced && !names.empty())
      emitRemark(UnknownLoc::get(&context))
          << "the model was traced, and a trace bakes in any Python branch or loop on a size; "
             "check the results against the original model at other values of "
          << llvm::join(names, ", ");
    return std::move(module);
  }

  void describeScript(StringRef path, ModelFormat format, MLIRContext &context,
                      raw_ostream &out) const override {
    withPlainErrors(
        [&] { describe({path, format}, FileLineColLoc::get(&context, path, 0, 0), out); });
  }

  std::unique_ptr<Reference> reference(StringRef path, const ImportOptions &options,
                                       MLIRContext &context) const override {
    auto contents = llvm::MemoryBuffer::getFile(path);
    std::optional<ModelFormat> format;
    if (contents)
      format = llvm::expectedToOptional(identifyModel((*contents)->getBuffer()));
    if (!format || *format == ModelFormat::IR)
      throw ImportError("LibTorch needs the TorchScript or torch.export file, which '" + path +
                        "' is not");
    useInstalledTorchvision();
    declareAddedOperators();
    // The import has given these warnings already.
    ScopedDiagnosticHandler quiet(&context, [](Diagnostic &) { return success(); });
    return withPlainErrors([&] {
      return *format == ModelFormat::Export
                 ? referenceToExport(std::move(*contents), options, context)
                 : referenceToScript({path, *format}, options, context);
    });
  }
};

} // namespace

const LibTorch *kilnLibTorch() {
  static const LoadedLibTorch kLoaded;
  return &kLoaded;
}

} // namespace kiln
