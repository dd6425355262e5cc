#include "lib/Import/IRFile.h"

#include "dialects/kiln/Diagnostics.h"
#include "dialects/kiln/Version.h"
#include "dialects/kiln/Weights.h"
#include "dialects/ts/Ops.h"
#include "lib/Import/BytecodeChecksum.h"
#include "lib/Runtime/Base/AtomicFile.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/AsmParser/AsmParserState.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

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

/// MLIR's parser recurses at each bracket, with no limit of its own.
LogicalResult checkNesting(StringRef text, Location location) {
  constexpr int kDeepestBrackets = 1000;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    StringRef rest = text.substr(at);
    if (rest.front() == '"') {
      while (++at < text.size() && text[at] != '"' && text[at] != '\n')
        at += text[at] == '\\';
    } else if (rest.starts_with("//")) {
      at += std::min(rest.find('\n'), rest.size());
    } else if (rest.starts_with("->") || rest.starts_with("<=")) {
      ++at;
    } else if (StringRef("([{<").contains(rest.front()) && ++depth > kDeepestBrackets) {
      return emitError(location) << "brackets nest deeper than the limit of " << kDeepestBrackets;
    } else if (StringRef(")]}>").contains(rest.front())) {
      depth = std::max(depth - 1, 0);
    }
  }
  return success();
}

/// MLIR's own message is for a programmer who forgot to register the dialect.
LogicalResult explainForeignDialect(Diagnostic &diagnostic) {
  std::string message = diagnostic.str();
  if (StringRef text = message; text.consume_front("Dialect `")) {
    std::string dialect = text.split('\'').first.str();
    diagnostic = Diagnostic(diagnostic.getLocation(), diagnostic.getSeverity());
    diagnostic << "Kiln does not compile the '" << dialect << "' dialect";
    diagnostic.attachNote() << "--emit=linalg writes IR for other compilers; Kiln resumes from "
                               "that of kiln-import, --emit=kiln or --emit=exec";
  }
  return failure();
}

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

std::unique_ptr<llvm::MemoryBuffer> prepareToParse(std::unique_ptr<llvm::MemoryBuffer> file,
                                                   MLIRContext &context) {
  if (isBytecode(*file))
    return file;
  StringRef text = file->getBuffer();
  bool hasByteOrderMark = text.consume_front("\xEF\xBB\xBF");
  Location location = FileLineColLoc::get(&context, file->getBufferIdentifier(), 0, 0);
  if (failed(checkVersionOfText(text, location)) || failed(checkNesting(text, location)))
    return nullptr;
  if (hasByteOrderMark)
    return llvm::MemoryBuffer::getMemBufferCopy(text, file->getBufferIdentifier());
  return file;
}

OwningOpRef<ModuleOp> parseText(const llvm::SourceMgr &sources, MLIRContext &context) {
  Block block;
  AsmParserState state;
  if (failed(parseAsmSourceFile(sources, &block, {&context, /*verifyAfterParse=*/false}, &state)))
    return nullptr;
  StringRef path = sources.getMemoryBuffer(sources.getMainFileID())->getBufferIdentifier();
  for (const AsmParserState::OperationDefinition &definition : state.getOpDefs()) {
    auto [line, column] = sources.getLineAndColumn(definition.loc.Start);
    auto place = FileLineColLoc::get(&context, path, line, column);
    if (Operation *op = definition.op; op->getLoc() != place && !isa<ModuleOp>(op))
      op->setLoc(withLineOfIR(op->getLoc(), place));
  }
  OwningOpRef<ModuleOp> module = mlir::detail::constructContainerOpForParserIfNecessary<ModuleOp>(
      &block, &context, FileLineColLoc::get(&context, path, 0, 0));
  return module && succeeded(verify(*module)) ? std::move(module) : nullptr;
}

OwningOpRef<ModuleOp> readIR(std::unique_ptr<llvm::MemoryBuffer> file, MLIRContext &context) {
  context.loadDialect<func::FuncDialect, KilnDialect, ts::TsDialect>();
  std::string path = file->getBufferIdentifier().str();
  file = prepareToParse(std::move(file), context);
  if (!file)
    return nullptr;
  bool isText = !isBytecode(*file);
  // With shared ownership, the weights in bytecode stay mapped and are not copied.
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(file), SMLoc());
  ScopedDiagnosticHandler explain(&context, explainForeignDialect);
  OwningOpRef<ModuleOp> module = isText
                                     ? parseText(*sources, context)
                                     : parseSourceFile<ModuleOp>(sources, ParserConfig(&context));
  if (module)
    findWeightsBeside(*module, path);
  return module;
}

LogicalResult writeBytecode(ModuleOp module, StringRef path) {
  forgetLinesOfIR(module);
  return writeAtomically(path, *module.getContext(), [&](raw_ostream &out) {
    return success(succeeded(embedWeights(module)) &&
                   succeeded(writeBytecodeWithChecksum(module, out)));
  });
}

LogicalResult writeText(ModuleOp module, StringRef path, StringRef modelPath) {
  stampVersion(module);
  forgetLinesOfIR(module);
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
