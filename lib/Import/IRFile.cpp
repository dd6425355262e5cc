#include "lib/Import/IRFile.h"

#include "dialects/kiln/Version.h"
#include "dialects/kiln/Weights.h"
#include "dialects/ts/Ops.h"
#include "lib/Runtime/Base/AtomicFile.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace kiln {
namespace {

/// Keeps the file's first error for `commit`, since no exception may pass through MLIR.
class AtomicStream : public llvm::raw_ostream {
public:
  explicit AtomicStream(runtime::AtomicFile &file) : file(file) {}
  ~AtomicStream() override { flush(); }

  void commit() {
    flush();
    if (error)
      std::rethrow_exception(error);
    file.commit();
  }

private:
  void write_impl(const char *data, size_t size) override {
    position += size;
    try {
      if (!error)
        file.write(std::string_view(data, size));
    } catch (...) {
      error = std::current_exception();
    }
  }
  uint64_t current_pos() const override { return position; }

  runtime::AtomicFile &file;
  uint64_t position = 0;
  std::exception_ptr error;
};

} // namespace

LogicalResult writeAtomically(StringRef path, MLIRContext &context,
                              function_ref<LogicalResult(raw_ostream &)> write) {
  try {
    runtime::AtomicFile file(path.str());
    AtomicStream stream(file);
    if (failed(write(stream)))
      return failure();
    stream.commit();
    return success();
  } catch (const std::exception &error) {
    return emitError(UnknownLoc::get(&context), error.what());
  }
}

std::unique_ptr<llvm::MemoryBuffer> withoutByteOrderMark(std::unique_ptr<llvm::MemoryBuffer> file) {
  if (StringRef text = file->getBuffer(); text.consume_front("\xEF\xBB\xBF"))
    return llvm::MemoryBuffer::getMemBufferCopy(text, file->getBufferIdentifier());
  return file;
}

OwningOpRef<ModuleOp> readIR(std::unique_ptr<llvm::MemoryBuffer> file, MLIRContext &context) {
  context.loadDialect<func::FuncDialect, KilnDialect, ts::TsDialect>();
  std::string path = file->getBufferIdentifier().str();
  file = withoutByteOrderMark(std::move(file));
  if (!isBytecode(*file) &&
      failed(checkVersionOfText(file->getBuffer(), FileLineColLoc::get(&context, path, 0, 0))))
    return nullptr;
  // With shared ownership, the weights in bytecode stay mapped and are not copied.
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(file), SMLoc());
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, ParserConfig(&context));
  if (module)
    findWeightsBeside(*module, path);
  return module;
}

LogicalResult writeBytecode(ModuleOp module, StringRef path) {
  stampVersion(module);
  BytecodeWriterConfig config("Kiln");
  config.setDesiredBytecodeVersion(kBytecodeFormat);
  return writeAtomically(path, *module.getContext(), [&](raw_ostream &out) {
    return success(succeeded(embedWeights(module)) &&
                   succeeded(writeBytecodeToFile(module, out, config)));
  });
}

LogicalResult writeText(ModuleOp module, StringRef path, StringRef modelPath) {
  stampVersion(module);
  bool isStream = path == "-" || path == "/dev/stdout" ||
                  (llvm::sys::fs::exists(path) && !llvm::sys::fs::is_regular_file(path));
  llvm::SmallString<128> weights = isStream ? llvm::sys::path::filename(modelPath) : path;
  llvm::sys::path::replace_extension(weights, "weights.safetensors");
  return writeAtomically(path, *module.getContext(), [&](raw_ostream &out) {
    if (failed(writeWeightsFile(module, weights)))
      return failure();
    module.print(out, OpPrintingFlags().enableDebugInfo().elideLargeResourceString(0));
    return success();
  });
}

} // namespace kiln
