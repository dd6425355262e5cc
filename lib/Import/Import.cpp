#include "lib/Import/Import.h"

#include "dialects/kiln/Version.h"
#include "dialects/ts/Ops.h"
#include "lib/Import/Error.h"
#include "lib/Import/Export/Export.h"
#include "lib/Import/IRFile.h"
#include "lib/Import/LibTorch.h"
#include "lib/Import/ModuleOptions.h"
#include "lib/Support/Progress.h"

#include "mlir/IR/Verifier.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;

namespace kiln {
namespace {

struct ModelFile {
  std::unique_ptr<llvm::MemoryBuffer> contents;
  ModelFormat format;
};

ModelFile openModel(StringRef path) {
  reportStep("reading the model");
  auto contents = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!contents)
    throw ImportError("cannot read '" + path + "': " + contents.getError().message());
  llvm::Expected<ModelFormat> format = identifyModel((*contents)->getBuffer());
  if (!format)
    throw ImportError("'" + path + "' " + llvm::toString(format.takeError()));
  return {std::move(*contents), *format};
}

const LibTorch &readerOfScript(StringRef path, ModelFile &file) {
  if (file.format == ModelFormat::IR)
    throw ImportError("'" + path + "' is text or MLIR bytecode, not a model; save the model " +
                      "with torch.export.save or torch.jit.save");
  if (!llvm::sys::fs::is_regular_file(path))
    throw ImportError("TorchScript cannot be read from a pipe; give the file's name");
  // LibTorch reads its own copy, so the mapping would only double the memory in use.
  file.contents.reset();
  return LibTorch::load("reading TorchScript");
}

OwningOpRef<ModuleOp> importFile(StringRef path, ModelFile file, const ImportOptions &options,
                                 MLIRContext &context) {
  OwningOpRef<ModuleOp> module =
      file.format == ModelFormat::Export
          ? pt2::Export(std::move(file.contents), options, context).import()
          : readerOfScript(path, file).importScript(path, file.format, options, context);
  stampVersion(*module);
  return succeeded(verify(*module)) ? std::move(module) : nullptr;
}

/// `name` is what messages call the IR.
void applyOptions(ModuleOp module, const std::string &name, const ImportOptions &options) {
  if (module.getOps<FunctionOpInterface>().empty())
    throw ImportError(name + " has no method to compile");
  if (!options.methods.empty() ||
      (options.defaultDType && *options.defaultDType != ts::defaultDTypeOf(module)))
    throw ImportError(name + " is IR, whose signature is fixed; give --input, --const, " +
                      "--method and --default-dtype to kiln-import");
  throwIf(recordOptions(module, options));
}

OwningOpRef<ModuleOp> loadIR(StringRef path, ModelFile file, const ImportOptions &options,
                             MLIRContext &context) {
  OwningOpRef<ModuleOp> module = readIR(std::move(file.contents), context);
  if (!module)
    throw ImportError("'" + path + "' is neither a model nor valid Kiln IR");
  applyOptions(*module, "'" + path.str() + "'", options);
  return module;
}

/// A line that starts with `note: ` becomes a note.
void report(const std::exception &error, MLIRContext &context) {
  const auto *own = dynamic_cast<const ImportError *>(&error);
  auto [message, note] = StringRef(error.what()).split("\nnote: ");
  InFlightDiagnostic diagnostic = emitError(
      own && own->location ? Location(own->location) : UnknownLoc::get(&context), message.str());
  if (!note.empty())
    diagnostic.attachNote() << note.str();
}

template <typename Result>
Result reportingErrors(MLIRContext &context, function_ref<Result()> work) {
  try {
    return work();
  } catch (const std::exception &error) {
    report(error, context);
    return Result();
  }
}

} // namespace

OwningOpRef<ModuleOp> importModel(StringRef path, const ImportOptions &options,
                                  MLIRContext &context) {
  return reportingErrors<OwningOpRef<ModuleOp>>(
      context, [&] { return importFile(path, openModel(path), options, context); });
}

OwningOpRef<ModuleOp> loadModel(StringRef path, const ImportOptions &options,
                                MLIRContext &context) {
  return reportingErrors<OwningOpRef<ModuleOp>>(context, [&] {
    ModelFile file = openModel(path);
    auto *load = file.format == ModelFormat::IR ? loadIR : importFile;
    return load(path, std::move(file), options, context);
  });
}

OwningOpRef<ModuleOp> adoptIR(OwningOpRef<ModuleOp> module, const ImportOptions &options) {
  MLIRContext &context = *module->getContext();
  context.loadDialect<KilnDialect, ts::TsDialect>();
  return reportingErrors<OwningOpRef<ModuleOp>>(context, [&] {
    applyOptions(*module, "the module", options);
    return std::move(module);
  });
}

LogicalResult describeModel(StringRef path, MLIRContext &context, raw_ostream &out) {
  return success(reportingErrors<bool>(context, [&] {
    ModelFile file = openModel(path);
    if (file.format == ModelFormat::Export)
      pt2::Export(std::move(file.contents), {}, context).describe(out);
    else
      readerOfScript(path, file).describeScript(path, file.format, context, out);
    return true;
  }));
}

} // namespace kiln
