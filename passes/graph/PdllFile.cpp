#include "passes/graph/PdllFile.h"

#include "dialects/kiln/Ops.h"
#include "lib/Support/CommandLine.h"
#include "lib/Support/Files.h"
#include "passes/graph/PdllLibrary.h"

#include "mlir/Dialect/PDL/IR/PDLOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <dlfcn.h>

using namespace mlir;
namespace fs = llvm::sys::fs;

namespace kiln {
namespace {

constexpr StringLiteral kStandardInput = "<stdin>";

/// MLIR does not ship its PDLL parser as a library, so a copy of its tool lies beside this one.
std::string translatorPath() {
  Dl_info library{};
  dladdr(reinterpret_cast<void *>(&translatorPath), &library);
  return (llvm::sys::path::parent_path(library.dli_fname) + "/mlir-pdll").str();
}

llvm::Expected<std::string> readText(const Twine &path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return llvm::createStringError("cannot read '" + path + "': " + file.getError().message());
  StringRef text = (*file)->getBuffer();
  ArrayRef<char> bytes(text.data(), text.size());
  if (std::string utf8;
      llvm::hasUTF16ByteOrderMark(bytes) && llvm::convertUTF16ToUTF8String(bytes, utf8))
    return utf8;
  text.consume_front("\xEF\xBB\xBF");
  if (text.contains('\0'))
    return llvm::createStringError("'" + path + "' is not text, so it is not PDLL");
  return text.str();
}

/// What to try, if `report` is of a name that is not defined.
std::string hintFor(StringRef report, StringRef source) {
  StringRef name = report.split("undefined reference to `").second.split('`').first;
  if (name.empty())
    return "";
  std::vector<std::string> known = pdllLibraryNames();
  if (llvm::is_contained(known, name) && !source.contains("kiln.pdll"))
    return "; start it with #include \"kiln.pdll\"";
  return didYouMean(name, known);
}

/// Gives the text of the file's patterns in the `pdl` dialect.
llvm::Expected<std::string> translate(StringRef path) {
  llvm::Expected<std::string> source = readText(path);
  if (!source)
    return source.takeError();
  llvm::SmallString<128> folder;
  if (std::error_code error = fs::createUniqueDirectory("kiln-pdll", folder))
    return writeError(folder, error.message());
  llvm::scope_exit removeFolder([&] { (void)fs::remove_directories(folder); });
  std::string input = (folder + "/input").str(), output = (folder + "/output").str(),
              errors = (folder + "/errors").str();
  if (llvm::Error error = llvm::joinErrors(writeFile(input, *source),
                                           writeFile(folder + "/kiln.pdll", pdllLibraryText())))
    return error;

  std::string tool = translatorPath(), problem;
  StringRef beside = llvm::sys::path::parent_path(path);
  bool didNotStart = false;
  int status = llvm::sys::ExecuteAndWait(
      tool, {tool, "-x=mlir", "-I", folder, "-I", beside.empty() ? "." : beside}, std::nullopt,
      {input, output, errors}, 0, 0, &problem, &didNotStart);
  if (status == 0)
    return readText(output);
  if (didNotStart)
    return llvm::createStringError("cannot run " + tool + ", which reads PDLL: " + problem);
  std::string message = llvm::expectedToOptional(readText(errors)).value_or("");
  // On a full disk, the tool may have no room for its complaint either.
  if (StringRef(message).contains("IO failure") || (message.empty() && status > 0))
    return writeError(output, "the disk may be full");
  // The tool reports a literal that it cannot parse, and then dies.
  StringRef report = StringRef(message).split("PLEASE submit").first.trim();
  return llvm::createStringError("'" + path + "' is not valid PDLL" + hintFor(report, *source) +
                                 "\n" + llvm::join(llvm::split(report, kStandardInput), path));
}

/// An enum is stored as a number, but a pattern may give its name, as the IR prints it.
template <typename Enum>
LogicalResult resolveEnum(pdl::AttributeOp attribute, StringRef what) {
  auto name = dyn_cast_if_present<StringAttr>(attribute ? attribute.getValueAttr() : nullptr);
  if (!name)
    return success();
  std::optional<Enum> value = symbolizeEnum<Enum>(name.getValue());
  if (!value)
    return attribute.emitError() << "no " << what << " is named '" << name.getValue() << "'";
  attribute.setValueAttr(Builder(attribute).getI32IntegerAttr(static_cast<int32_t>(*value)));
  return success();
}

/// An attribute that the op does not have would be ignored without a word.
LogicalResult checkAttributes(pdl::OperationOp op, StringRef opName) {
  std::vector<std::string> known;
  for (StringAttr name : OperationName(opName, op.getContext()).getAttributeNames())
    known.push_back(name.str());
  for (auto [name, value] : llvm::zip(op.getAttributeValueNames().getAsValueRange<StringAttr>(),
                                      op.getAttributeValues())) {
    if (!llvm::is_contained(known, name))
      return op.emitError() << "'" << opName << "' has no attribute '" << name << "'"
                            << didYouMean(name, known);
    auto attribute = value.getDefiningOp<pdl::AttributeOp>();
    if ((name == "function" && failed(resolveEnum<Function>(attribute, name))) ||
        (name == "combiner" && failed(resolveEnum<Combiner>(attribute, name))))
      return failure();
  }
  return success();
}

LogicalResult checkOperation(pdl::OperationOp op) {
  std::optional<StringRef> name = op.getOpName();
  if (!name)
    return success();
  std::vector<std::string> known;
  for (RegisteredOperationName each : op.getContext()->getRegisteredOperationsByDialect("kiln"))
    if (each.hasInterface<TensorOpInterface>())
      known.push_back(each.getStringRef().str());
  if (llvm::is_contained(known, *name))
    return checkAttributes(op, *name);
  return op.emitError() << "'" << *name << "' is not one of the kiln dialect's tensor ops, which "
                        << "--emit=kiln shows" << didYouMean(*name, known);
}

/// Refuses what would make PDL's interpreter abort.
LogicalResult check(Operation *op) {
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case(checkOperation)
      .Case<pdl::ApplyNativeConstraintOp, pdl::ApplyNativeRewriteOp>(
          [](auto call) { return checkLibraryCall(call, call.getName()); })
      .Case<pdl::ResultOp, pdl::ResultsOp>([](Operation *result) -> LogicalResult {
        auto index = result->getAttrOfType<IntegerAttr>("index");
        if (index && index.getInt() != 0)
          return result->emitError("a tensor op has only result 0");
        return success();
      })
      .Case([](pdl::EraseOp erase) -> LogicalResult {
        return erase.emitError("a rewrite cannot erase; ops that lose their uses go by themselves");
      })
      .Default(success());
}

/// PDL lets a variable that nothing matched reach the interpreter, as null.
LogicalResult checkVariablesAreMatched(pdl::PatternOp pattern) {
  SetVector<Operation *> matched;
  if (Value root = pattern.getRewriter().getRoot())
    matched.insert(root.getDefiningOp());
  for (size_t next = 0; next < matched.size(); ++next)
    for (Value part : matched[next]->getOperands())
      matched.insert(part.getDefiningOp());

  WalkResult walk = pattern.walk([&](Operation *op) -> WalkResult {
    bool needsMatch = llvm::TypeSwitch<Operation *, bool>(op)
                          .Case<pdl::OperandOp, pdl::OperandsOp>([](Operation *) { return true; })
                          .Case([&](pdl::OperationOp) { return op->getParentOp() == pattern; })
                          .Case([](pdl::AttributeOp attribute) { return !attribute.getValue(); })
                          .Case([](pdl::TypeOp type) { return !type.getConstantType(); })
                          .Case([](pdl::TypesOp types) { return !types.getConstantTypes(); })
                          .Default(false);
    if (needsMatch && !matched.contains(op))
      return op->emitError("this is neither the root op nor a part of what it is computed from");
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

/// The tool read a copy, and the places inside `kiln.pdll` would tell a user nothing.
void relocate(pdl::PatternOp pattern, StringRef path) {
  auto inFile = [&](Location location, Location otherwise) -> Location {
    auto line = dyn_cast<FileLineColLoc>(location);
    if (!line || line.getFilename().getValue().ends_with("/kiln.pdll"))
      return otherwise;
    if (line.getFilename() != kStandardInput)
      return line;
    return FileLineColLoc::get(line.getContext(), path, line.getLine(), line.getColumn());
  };
  Location start = inFile(pattern.getLoc(), FileLineColLoc::get(pattern.getContext(), path, 0, 0));
  pattern.walk([&](Operation *op) { op->setLoc(inFile(op->getLoc(), start)); });
}

UserRewrite freeze(pdl::PatternOp pattern) {
  auto place = cast<FileLineColLoc>(pattern.getLoc());
  std::string unnamed =
      (llvm::sys::path::filename(place.getFilename()) + ":" + Twine(place.getLine())).str();
  OwningOpRef<ModuleOp> module = ModuleOp::create(place);
  module->push_back(pattern.clone());
  PDLPatternModule alone(std::move(module));
  registerLibrary(alone);
  return {pattern.getSymName().value_or(unnamed).str(), place, pattern.getBenefit(),
          RewritePatternSet(std::move(alone))};
}

} // namespace

FailureOr<std::vector<UserRewrite>> readRewrites(StringRef path, MLIRContext &context) {
  llvm::Expected<std::string> text = translate(path);
  if (!text)
    return emitError(UnknownLoc::get(&context), toString(text.takeError()));
  OwningOpRef<ModuleOp> module =
      parseSourceString<ModuleOp>(*text, ParserConfig(&context, /*verifyAfterParse=*/false), path);
  if (!module)
    return failure();
  std::vector<UserRewrite> rewrites;
  for (auto pattern : module->getOps<pdl::PatternOp>()) {
    relocate(pattern, path);
    if (pattern.walk([](Operation *op) -> WalkResult { return check(op); }).wasInterrupted() ||
        failed(verify(pattern)) || failed(checkVariablesAreMatched(pattern)))
      return failure();
    rewrites.push_back(freeze(pattern));
  }
  if (rewrites.empty())
    return emitError(UnknownLoc::get(&context)) << "'" << path << "' has no Pattern";
  return rewrites;
}

} // namespace kiln
