#include "lib/Import/TorchScript/StandIns.h"

#include "lib/Import/TorchScript/TorchModel.h"
#include "lib/Import/VisionSchemas.h"

#include "llvm/Support/Regex.h"

#include <torch/csrc/jit/frontend/function_schema_parser.h>
#include <torch/csrc/jit/runtime/operator.h>
#include <torch/custom_class.h>

#include <dlfcn.h>
#include <glob.h>

using llvm::StringRef;
namespace jit = torch::jit;

namespace kiln {
namespace {

/// A file does not say what a call returns, so these are tried in turn. A tensor converts to a
/// number, and a list unpacks into any number of results.
constexpr const char *kResults[] = {"Tensor",
                                    "Tensor[]",
                                    "int",
                                    "float",
                                    "bool",
                                    "str",
                                    "int[]",
                                    "((Tensor, Tensor)[])",
                                    "Tensor?",
                                    "float[]",
                                    "str[]",
                                    "Dict(str, Tensor)",
                                    "NoneType",
                                    "((Tensor, Tensor))",
                                    "((Tensor, Tensor, Tensor))"};
constexpr int kMostLoads = 400;
constexpr llvm::StringLiteral kClasses = "__torch__.torch.classes.";

std::function<void(jit::Stack &)> refusing(std::string name) {
  return [name = std::move(name)](jit::Stack &) {
    throw std::runtime_error("it has no implementation of " + name);
  };
}

void declare(const c10::FunctionSchema &schema, c10::AliasAnalysisKind effects) {
  jit::registerOperator({schema.name(), schema.overload_name(), schema.arguments(),
                         schema.returns(), refusing(schema.name()), effects});
}

/// Those of torchvision's operators that have stand-ins.
std::vector<c10::FunctionSchema> &visionStandIns() {
  static std::vector<c10::FunctionSchema> schemas;
  return schemas;
}

struct Opaque : torch::CustomClassHolder {};

void declareClass(StringRef name) {
  auto [space, own] = name.split('.');
  torch::class_<Opaque>(space.str(), own.str())
      .def_pickle([](const c10::intrusive_ptr<Opaque> &) { return c10::IValue(); },
                  [](const c10::IValue &) { return c10::make_intrusive<Opaque>(); });
}

/// An operator, or a method of a class, that takes any arguments.
class StandIn {
public:
  explicit StandIn(std::string name, c10::ClassTypePtr owner = nullptr)
      : name(std::move(name)), owner(std::move(owner)) {
    constexpr int kMostArguments = 40;
    for (int position : llvm::seq(kMostArguments))
      arguments.emplace_back("_" + std::to_string(position), c10::AnyType::get(), std::nullopt,
                             c10::IValue());
    redeclare();
  }

  void addKeyword(const std::string &keyword) {
    arguments.emplace_back(keyword, c10::AnyType::get(), std::nullopt, c10::IValue(),
                           /*kwarg_only=*/true);
    redeclare();
  }
  void setResult(size_t index) {
    result = index;
    redeclare();
  }

  std::string name;
  size_t result = 0;

private:
  void redeclare() {
    if (schema && owner)
      owner->unsafeRemoveMethod(name);
    else if (schema)
      jit::deregisterOperator(*schema);
    schema.emplace(name, "", arguments,
                   jit::parseSchema(std::string("f() -> ") + kResults[result]).returns());
    // It may write to its arguments, so LibTorch must keep a call whose result is not used.
    if (!owner)
      return declare(*schema, c10::AliasAnalysisKind::CONSERVATIVE);
    auto method = std::make_unique<jit::BuiltinOpFunction>(c10::QualifiedName(*owner->name(), name),
                                                           *schema, refusing(name));
    owner->addMethod(method.get());
    torch::registerCustomClassMethod(std::move(method));
  }

  c10::ClassTypePtr owner;
  std::vector<c10::Argument> arguments;
  std::optional<c10::FunctionSchema> schema;
};

/// The groups of the first match, if there is one.
std::optional<std::vector<std::string>> match(const llvm::Twine &pattern, StringRef text) {
  llvm::SmallVector<StringRef> groups;
  if (!llvm::Regex(pattern.str()).match(text, &groups))
    return std::nullopt;
  return std::vector<std::string>(groups.begin() + 1, groups.end());
}

class Loader {
public:
  explicit Loader(llvm::function_ref<jit::Module()> load) : load(load) {}

  jit::Module run() {
    while (!attempt())
      if (loads > kMostLoads || !(addWhatIsLacking() || tryOtherResults()))
        throw ImportError(error);
    return *module;
  }

private:
  bool attempt() {
    ++loads;
    try {
      module = load();
    } catch (const std::exception &thrown) {
      error = messageOf(thrown);
    }
    return module.has_value();
  }

  bool addWhatIsLacking() {
    constexpr llvm::StringLiteral kWord = "[A-Za-z_][A-Za-z_0-9]*";
    if (auto name = match("Unknown builtin op: (" + kWord + "::" + kWord + ")", error)) {
      standIns.emplace_back(name->front());
      return true;
    }
    if (auto name =
            match("Unknown type name '" + kClasses + "(" + kWord + "\\." + kWord + ")'", error)) {
      declareClass(name->front());
      return true;
    }
    if (auto names = match("'(" + kClasses + "[^ ']*)[^']*' object has no attribute or method '(" +
                               kWord + ")'",
                           error)) {
      c10::ClassTypePtr owner = torch::getCustomClass(names->front());
      if (owner)
        standIns.emplace_back(names->back(), owner);
      return owner != nullptr;
    }
    if (auto keyword = match("Keyword argument (" + kWord + ") unknown", error))
      for (StandIn &standIn : standIns)
        if (StringRef(error).contains(standIn.name + "(")) {
          standIn.addKeyword(keyword->front());
          return true;
        }
    return false;
  }

  /// The file and the line at which LibTorch gave up.
  std::pair<std::string, int> place() const {
    auto found = match("File \"(code/[^\"]*)\", line ([0-9]+)", error);
    return found ? std::pair(found->front(), std::stoi(found->back())) : std::pair("", 0);
  }

  /// The one that was added last is the likeliest cause.
  bool tryOtherResults() {
    std::string first = error;
    auto [file, line] = place();
    for (StandIn &standIn : llvm::reverse(standIns)) {
      size_t kept = standIn.result;
      for (size_t next = kept + 1; next < std::size(kResults) && loads <= kMostLoads; ++next) {
        standIn.setResult(next);
        if (attempt() || place().first != file || place().second > line)
          return true;
      }
      standIn.setResult(kept);
    }
    error = first;
    return false;
  }

  llvm::function_ref<jit::Module()> load;
  std::optional<jit::Module> module;
  std::string error;
  std::deque<StandIn> standIns;
  int loads = 0;
};

} // namespace

jit::Module loadWithStandIns(llvm::function_ref<jit::Module()> load) {
  for (const char *text : kVisionSchemas)
    if (c10::FunctionSchema schema = jit::parseSchema(text);
        !jit::findOperatorFor(schema.operator_name()))
      declare(visionStandIns().emplace_back(schema), c10::AliasAnalysisKind::FROM_SCHEMA);
  return Loader(load).run();
}

void useInstalledTorchvision() {
  Dl_info own{};
  if (!dladdr(reinterpret_cast<void *>(&jit::findOperatorFor), &own) ||
      (visionStandIns().empty() && jit::findOperatorFor({"torchvision::nms", ""})))
    return;
  // pip keeps LibTorch in torch's package, and conda at the root of the environment.
  std::string pattern = StringRef(own.dli_fname).rsplit('/').first.str() +
                        "/{../..,python3*/site-packages}/torchvision/_C.so";
  glob_t found{};
  if (glob(pattern.c_str(), GLOB_BRACE, nullptr, &found) == 0) {
    for (const c10::FunctionSchema &schema : std::exchange(visionStandIns(), {}))
      jit::deregisterOperator(schema);
    dlopen(found.gl_pathv[0], RTLD_LAZY);
  }
  globfree(&found);
}

} // namespace kiln
