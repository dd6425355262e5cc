#include "passes/graph/user/SavedRewrite.h"

#include "dialects/kiln/Signature.h"
#include "dialects/ts/Ops.h"
#include "lib/Import/AsRewrite.h"
#include "lib/Import/IRFile.h"
#include "lib/Import/ModelFormat.h"
#include "passes/graph/user/Broadcasting.h"
#include "passes/graph/user/SubgraphPattern.h"

#include "llvm/Support/Regex.h"

using namespace mlir;

namespace kiln {
namespace {

constexpr int64_t kVersion = 1;
constexpr StringLiteral kBytecodeStart = "ML\xEFR";

std::string describe(Type type) {
  return (nameOf(dtypeOf(type)) + " " + toString(shapeOf(type))).str();
}

/// Empty if the replacement gives results of these types.
std::string whyNoReplacement(const GenericFunction::Instance &replacement, TypeRange wanted) {
  if (!replacement.body)
    return "the replacement cannot be compiled: " + replacement.problem;
  if (replacement.results.size() != wanted.size())
    return llvm::formatv("the pattern has {0} results, and the replacement {1}", wanted.size(),
                         replacement.results.size());
  for (auto [number, type, result] : llvm::enumerate(wanted, replacement.results))
    if (type != result.getType())
      return llvm::formatv("result {0} is {1} in the pattern, and {2} in the replacement", number,
                           describe(type), describe(result.getType()));
  return "";
}

/// Gives the model the constant tensors that the new `ops` read from `source`.
void copyConstants(Block &ops, ModuleOp source, ModuleOp model) {
  for (ReadOp read : ops.getOps<ReadOp>()) {
    auto constant = source.lookupSymbol<ParamOp>(read.getSymbol());
    auto params = model.getOps<ParamOp>();
    auto known = llvm::find_if(params, [&](ParamOp param) {
      return param.getNames().empty() && param.getData() == constant.getData();
    });
    ParamOp copy = known == params.end() ? constant.clone() : *known;
    if (known == params.end())
      SymbolTable(model).insert(copy, model.getBody()->begin());
    read.setSymbol(copy.getSymName());
  }
}

class SavedRewrite : public UserRewrite {
public:
  SavedRewrite(OwningOpRef<ModuleOp> module, func::FuncOp pattern, func::FuncOp replacement,
               ArrayRef<Latitude> latitudes, bool callsOut)
      : module(std::move(module)), pattern(pattern, latitudes), original(pattern),
        replacement(replacement), callsOut(callsOut) {
    goesAlone = true;
  }

  /// What is wrong with it at its own examples, if anything.
  std::string problem() {
    if (!pattern.problem().empty())
      return "its pattern cannot be matched: " + pattern.problem().str();
    return whyNoReplacement(replacement.at(pattern.examples()), pattern.exampleResults());
  }

  FailureOr<bool> apply(const Site &site) override {
    // A replacement may well contain its pattern, or be another spelling of it.
    if (site.isOwnWork)
      return false;
    FailureOr<bool> outcome = false;
    for (Value root : site.root->getResults())
      if (pattern.match(root, site.miss, [&](const SubgraphPattern::Match &match) {
            outcome = replace(match, site);
            return failed(outcome) || *outcome;
          }))
        break;
    return outcome;
  }

private:
  std::string objectionTo(const GenericFunction::Instance &instance, TypeRange operands,
                          TypeRange results, Operation *root) {
    if (callsOut && !broadcastsAsExamples(original, operands))
      return "its operands broadcast otherwise than the external kernel's examples";
    if (std::string problem = whyNoReplacement(instance, results); !problem.empty())
      return problem;
    std::optional<Size> assumed = instance.unmetAssumptionAt(root);
    return assumed ? "the replacement needs " + assumed->str() + ", which may not hold" : "";
  }

  FailureOr<bool> replace(const SubgraphPattern::Match &match, const Site &site) {
    auto types = llvm::map_to_vector(match.operands, [](auto &each) { return each.type(); });
    const GenericFunction::Instance &instance = replacement.at(types);
    std::string problem = objectionTo(instance, types, match.types, site.root);
    if (!problem.empty()) {
      site.miss.note(kNoReplacement, problem);
      return false;
    }
    Proposal proposal;
    proposal.replaced.assign(match.results.begin(), match.results.end());
    auto builder = OpBuilder(module->getContext());
    builder.setInsertionPointToEnd(&proposal.ops);
    Graph graph(builder, site.root->getLoc());
    auto arguments =
        llvm::map_to_vector(match.operands, [&](auto &each) { return each.build(graph); });
    for (auto [value, old] : llvm::zip_equal(instance.inlineAt(graph, arguments), match.results))
      proposal.replacements.push_back(graph.reshape(value, shapeOf(old)));
    copyConstants(proposal.ops, *instance.module, site.root->getParentOfType<ModuleOp>());
    return site.commit(proposal);
  }

  OwningOpRef<ModuleOp> module;
  SubgraphPattern pattern;
  GenericFunction original;
  GenericFunction replacement;
  bool callsOut;
};

bool takesExamples(func::FuncOp function) {
  return function && !function.isExternal() && !function->hasAttr(signature::kNesting) &&
         llvm::all_of(function.getArgumentTypes(), [](Type type) {
           auto tensor = dyn_cast<ts::TensorType>(type);
           return tensor && tensor.isKnown();
         });
}

std::optional<int64_t> integerOf(Attribute attribute) {
  auto integer = dyn_cast_if_present<IntegerAttr>(attribute);
  return integer ? integer.getValue().trySExtValue() : std::nullopt;
}

std::optional<Latitude> readLatitude(Attribute attribute, Type example) {
  auto entries = dyn_cast<DictionaryAttr>(attribute);
  if (!entries)
    return std::nullopt;
  auto anyRank = entries.getAs<BoolAttr>("any_rank"),
       anyFloat = entries.getAs<BoolAttr>("any_float");
  auto dims = entries.getAs<ArrayAttr>("fixed_dims");
  if (!anyRank || !anyFloat || !dims)
    return std::nullopt;
  Latitude latitude{anyRank.getValue(), anyFloat.getValue()};
  for (Attribute each : dims) {
    int64_t dim = integerOf(each).value_or(0);
    if (dim >= 0 || dim < -ts::coreTypeOf(example).getRank())
      return std::nullopt;
    latitude.fixedDims.push_back(dim);
  }
  return latitude;
}

bool callsExternalKernel(func::FuncOp source) {
  GenericFunction function(source);
  Block *body = function.at(function.examples()).body;
  return body && !body->getOps<ExternOp>().empty();
}

} // namespace

bool isSavedIR(StringRef contents) {
  contents.consume_front("\xEF\xBB\xBF");
  return contents.starts_with(kBytecodeStart) ||
         llvm::Regex(R"(^[[:blank:]]*"?(builtin\.)?module[[:space:]]*(attributes|["{@]))",
                     llvm::Regex::Newline)
             .match(contents);
}

FailureOr<UserRewrites> readSavedRewrite(std::unique_ptr<llvm::MemoryBuffer> file,
                                         MLIRContext &context) {
  std::string path = file->getBufferIdentifier().str();
  auto refuse = [&] { return emitError(UnknownLoc::get(&context)) << "'" << path << "' "; };
  if (llvm::Error error = identifyModel(file->getBuffer()).takeError())
    return refuse() << toString(std::move(error));
  OwningOpRef<ModuleOp> module = readIR(std::move(file), context);
  if (!module)
    return refuse() << "is not a rewrite that this Kiln can read";
  auto about = module.get()->getAttrOfType<DictionaryAttr>(kRewriteAttribute);
  if (!about)
    return refuse() << "is IR, but no rewrite: --rewrites takes PDLL, or what kiln.Rewrite saves";
  std::optional<int64_t> version = integerOf(about.get("version"));
  if (version > kVersion)
    return refuse() << "is a rewrite of version " << *version << ", from a newer Kiln; this one "
                    << "reads up to version " << kVersion;

  auto pattern = module->lookupSymbol<func::FuncOp>("pattern");
  auto replacement = module->lookupSymbol<func::FuncOp>("replacement");
  if (!takesExamples(pattern) || !takesExamples(replacement) ||
      pattern.getArgumentTypes() != replacement.getArgumentTypes())
    return refuse() << "needs a @pattern and a @replacement as kiln-import writes them, with the "
                    << "same arguments";
  auto name = about.getAs<StringAttr>("name"), source = about.getAs<StringAttr>("file");
  auto arguments = about.getAs<ArrayAttr>("arguments");
  SmallVector<Latitude> latitudes;
  if (arguments && arguments.size() == pattern.getNumArguments())
    for (auto [entry, example] : llvm::zip_equal(arguments, pattern.getArgumentTypes()))
      if (std::optional<Latitude> latitude = readLatitude(entry, example))
        latitudes.push_back(*latitude);
  if (version < 1 || !name || latitudes.size() != pattern.getNumArguments())
    return refuse() << "has a damaged " << kRewriteAttribute << " attribute";

  // Nothing says what a C function does with another rank or dtype.
  bool callsOut = callsExternalKernel(replacement);
  if (callsOut)
    for (Latitude &latitude : latitudes)
      latitude.anyRank = latitude.anyFloat = false;
  auto rewrite =
      std::make_shared<SavedRewrite>(std::move(module), pattern, replacement, latitudes, callsOut);
  rewrite->name = name.str();
  rewrite->place = FileLineColLoc::get(&context, source ? source.getValue() : path,
                                       integerOf(about.get("line")).value_or(0), 1);
  if (std::string problem = rewrite->problem(); !problem.empty())
    return emitError(rewrite->place)
           << "the rewrite '" << rewrite->name << "' is not valid: " << problem;
  return UserRewrites{rewrite};
}

} // namespace kiln
