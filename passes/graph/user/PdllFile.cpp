#include "passes/graph/user/PdllFile.h"

#include "dialects/kiln/Ops.h"
#include "lib/Support/CommandLine.h"
#include "lib/Support/Files.h"
#include "passes/graph/user/PdllMatcher.h"
#include "passes/graph/user/PdllRewrite.h"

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

llvm::Expected<std::string> textOf(const llvm::MemoryBuffer &file) {
  StringRef text = file.getBuffer(), path = file.getBufferIdentifier();
  ArrayRef<char> bytes(text.data(), text.size());
  if (std::string utf8;
      llvm::hasUTF16ByteOrderMark(bytes) && llvm::convertUTF16ToUTF8String(bytes, utf8))
    return utf8;
  text.consume_front("\xEF\xBB\xBF");
  if (text.contains('\0'))
    return llvm::createStringError("'" + path + "' is not text, so it is not PDLL");
  return text.str();
}

llvm::Expected<std::string> readText(const Twine &path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return llvm::createStringError("cannot read '" + path + "': " + file.getError().message());
  return textOf(**file);
}

/// What to try, if `report` is of a name that is not defined.
std::string hintFor(StringRef report, StringRef source) {
  StringRef name = report.split("undefined reference to `").second.split('`').first;
  if (name.empty())
    return "";
  std::vector<std::string> known;
  for (const pdll::Definition &definition : pdll::library())
    known.push_back(definition.name);
  if (llvm::is_contained(known, name) && !source.contains("kiln.pdll"))
    return "; start it with #include \"kiln.pdll\"";
  return didYouMean(name, known);
}

/// The name that `report` says is defined twice, if any.
StringRef clashIn(StringRef report) {
  auto [before, after] = report.split("` has already been defined");
  return before.size() == report.size() ? "" : before.rsplit('`').second;
}

/// Gives the text of the file's patterns in the `pdl` dialect.
llvm::Expected<std::string> translate(StringRef path, StringRef source,
                                      std::vector<pdll::Definition> library) {
  std::string libraryText;
  for (const pdll::Definition &definition : library)
    libraryText += definition.text + "\n";
  llvm::SmallString<128> folder;
  if (std::error_code error = fs::createUniqueDirectory("kiln-pdll", folder))
    return writeError(folder, error.message());
  llvm::scope_exit removeFolder([&] { (void)fs::remove_directories(folder); });
  std::string input = (folder + "/input").str(), output = (folder + "/output").str(),
              errors = (folder + "/errors").str();
  if (llvm::Error error =
          llvm::joinErrors(writeFile(input, source), writeFile(folder + "/kiln.pdll", libraryText)))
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
  // A name is the user's first, or else the library could never gain one.
  size_t size = library.size();
  llvm::erase_if(library, [&](const auto &each) { return each.name == clashIn(report); });
  if (library.size() < size)
    return translate(path, source, std::move(library));
  return llvm::createStringError("'" + path + "' is not valid PDLL" + hintFor(report, source) +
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

/// Only `kiln.pdll` writes these, but nothing stops a user.
LogicalResult checkComposite(pdl::OperationOp op, StringRef name) {
  if (isa<pdl::RewriteOp>(op->getParentOp()))
    return op.emitError("a composite can be matched, but is built by a function such as makeGelu");
  auto composite = pdll::Composite::create(name, op.getContext());
  if (op.getOperandValues().size() != 1 || op.getAttributeValues().size() > 1 || !composite)
    return op.emitError() << "'" << *op.getOpName() << "' is not written as in kiln.pdll";
  if (StringRef objection = composite->objectionTo(pdll::settingOf(op)); !objection.empty())
    return op.emitError(objection);
  return success();
}

LogicalResult checkOperation(pdl::OperationOp op) {
  for (TypeRange list : {TypeRange(op.getOperandValues()), TypeRange(op.getTypeValues())})
    if (isa<pdl::PatternOp>(op->getParentOp()) &&
        llvm::count_if(list, llvm::IsaPred<pdl::RangeType>) > 1)
      return op.emitError(
          "an op can be matched with at most one range of operands, and one of types");
  std::optional<StringRef> name = op.getOpName();
  if (!name)
    return success();
  if (name->consume_front(pdll::kCompositePrefix))
    return checkComposite(op, *name);
  std::vector<std::string> known;
  for (RegisteredOperationName each : op.getContext()->getRegisteredOperationsByDialect("kiln"))
    if (each.hasInterface<TensorOpInterface>() || each.getTypeID() == TypeID::get<ExternOp>())
      known.push_back(each.getStringRef().str());
  if (llvm::is_contained(known, *name))
    return checkAttributes(op, *name);
  return op.emitError() << "'" << *name << "' is not one of the kiln dialect's tensor ops, which "
                        << "--emit=kiln shows" << didYouMean(*name, known);
}

template <typename Op>
LogicalResult checkResult(Op result) {
  auto op = result.getParent().template getDefiningOp<pdl::OperationOp>();
  std::optional<StringRef> name = op ? op.getOpName() : std::nullopt;
  bool hasOne =
      name && (name->starts_with(pdll::kCompositePrefix) ||
               OperationName(*name, op.getContext()).template hasTrait<OpTrait::OneResult>());
  if (hasOne && std::optional<uint32_t>(result.getIndex()) > 0U)
    return result.emitError() << "a " << *name << " has only result 0";
  return success();
}

/// Refuses what the matcher and the builders take for granted.
LogicalResult check(Operation *op) {
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case(checkOperation)
      .Case<pdl::ApplyNativeConstraintOp, pdl::ApplyNativeRewriteOp>(
          [](auto call) { return pdll::checkCall(call, call.getName()); })
      .Case<pdl::ResultOp, pdl::ResultsOp>([](auto result) { return checkResult(result); })
      .Case([](pdl::EraseOp erase) -> LogicalResult {
        return erase.emitError("a rewrite cannot erase; ops that lose their uses go by themselves");
      })
      .Case([](pdl::RewriteOp rewrite) -> LogicalResult {
        if (!rewrite.getRoot() || !rewrite.getRoot().getDefiningOp<pdl::OperationOp>())
          return rewrite.emitError("a rewrite must be rooted at an op of its pattern");
        return success();
      })
      .Default(success());
}

/// PDL allows a variable that nothing matches.
LogicalResult checkVariablesAreMatched(pdl::PatternOp pattern) {
  SetVector<Operation *> matched;
  pdll::startsOf(pattern, matched);
  WalkResult walk = pattern.walk([&](Operation *op) -> WalkResult {
    bool needsMatch = llvm::TypeSwitch<Operation *, bool>(op)
                          .Case<pdl::OperandOp, pdl::OperandsOp>([](Operation *) { return true; })
                          .Case([&](pdl::OperationOp) { return op->getParentOp() == pattern; })
                          .Case([](pdl::AttributeOp attribute) { return !attribute.getValue(); })
                          .Case([](pdl::TypeOp type) { return !type.getConstantType(); })
                          .Case([](pdl::TypesOp types) { return !types.getConstantTypes(); })
                          .Default(false);
    if (needsMatch && !matched.contains(op))
      return op->emitError("this is neither the root op nor joined to it through ops' operands");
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

} // namespace

FailureOr<UserRewrites> readPdll(const llvm::MemoryBuffer &file, MLIRContext &context) {
  StringRef path = file.getBufferIdentifier();
  llvm::Expected<std::string> text = textOf(file);
  if (text)
    text = translate(path, *text, pdll::library());
  if (!text)
    return emitError(UnknownLoc::get(&context), toString(text.takeError()));
  OwningOpRef<ModuleOp> module =
      parseSourceString<ModuleOp>(*text, ParserConfig(&context, /*verifyAfterParse=*/false), path);
  if (!module)
    return failure();
  UserRewrites rewrites;
  for (auto pattern : module->getOps<pdl::PatternOp>()) {
    relocate(pattern, path);
    if (pattern.walk([](Operation *op) -> WalkResult { return check(op); }).wasInterrupted() ||
        failed(verify(pattern)) || failed(checkVariablesAreMatched(pattern)))
      return failure();
    rewrites.push_back(pdll::makeRewrite(pattern));
  }
  if (rewrites.empty())
    return emitError(UnknownLoc::get(&context)) << "'" << path << "' has no Pattern";
  return rewrites;
}

} // namespace kiln
