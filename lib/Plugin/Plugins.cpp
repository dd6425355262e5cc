#include "lib/Plugin/Plugins.h"

#include "kiln/plugin.h"
#include "lib/Plugin/Annotations.h"
#include "lib/Plugin/Externs.h"
#include "lib/Support/Arguments.h"

#include "mlir/Pass/PassManager.h"

#include <dlfcn.h>

using namespace mlir;

namespace kiln {
namespace {

std::vector<std::string> schemas;

struct AddedPass {
  PassAllocatorFunction create;
  /// As MLIR spells them: `name=value`, with spaces between.
  std::string options;
};
std::vector<AddedPass> graphPasses;

llvm::Expected<std::unique_ptr<Pass>> configure(const AddedPass &added) {
  std::unique_ptr<Pass> pass = added.create();
  std::string problem;
  auto note = [&](const Twine &message) {
    problem = message.str();
    return failure();
  };
  if (!added.options.empty() && failed(pass->initializeOptions(added.options, note)))
    return llvm::createStringError("--" + pass->getArgument() + " cannot take '" + added.options +
                                   (problem.empty() ? "'" : "': ") + StringRef(problem).trim());
  return pass;
}

template <typename Function>
Function *lookUp(void *library, const char *name) {
  return reinterpret_cast<Function *>(dlsym(library, name));
}

llvm::Error loadPlugin(const std::string &path) {
  auto refuse = [&](const Twine &reason) {
    return llvm::createStringError("cannot load the plugin '" + path + "': " + reason);
  };
  // Without a slash, the loader would search the system's folders instead of the current one.
  std::string file = StringRef(path).contains('/') ? path : "./" + path;
  // Lazily, so that a plugin for another release is refused as that, and not for a missing symbol.
  void *library = dlopen(file.c_str(), RTLD_LAZY);
  if (!library)
    return refuse(dlerror());
  auto *release = lookUp<const char *()>(library, "kilnPluginRelease");
  auto *initialize = lookUp<void()>(library, "kilnPluginInit");
  if (!release || !initialize)
    return refuse("it has no KILN_PLUGIN()");
  if (StringRef(release()) != KILN_RELEASE)
    return refuse(Twine("it was built for Kiln ") + release() + "; rebuild it for " KILN_RELEASE);
  static DenseSet<void *> initialized;
  try {
    if (initialized.insert(library).second)
      initialize();
  } catch (const std::exception &error) {
    return refuse(error.what());
  }
  return llvm::Error::success();
}

} // namespace

ts::Operator &addOperator(StringRef schema, ts::Promotion promotion, ts::Definition definition) {
  StringRef name = schema.split('(').first.trim();
  if (!name.contains("::") || name.find_first_of(" {}") != StringRef::npos || name == schema)
    throw std::invalid_argument("'" + schema.str() +
                                "' is not a schema like 'demo::twice(Tensor x) -> Tensor'");
  schemas.push_back(schema.str());
  Annotations annotations = annotationsOf(schema);
  if (annotations.changesContainer)
    definition.run = [](auto &) -> ts::Datum {
      ts::unsupported("an added operator that changes a list or a dict");
    };
  // Passes catch refusals alone.
  definition.run = [run = std::move(definition.run), name = name.str()](auto &arguments) {
    try {
      return run(arguments);
    } catch (const std::exception &error) {
      ts::unsupported("this call of " + name + ", whose definition threw: " + error.what());
    }
  };
  ts::writers().erase(name);
  ts::Operator &added =
      annotations.writer.writes.empty()
          ? ts::OperatorTable::get().define(name, promotion, std::move(definition))
          : ts::defineWriter(name, annotations.writer, promotion, std::move(definition));
  return annotations.returnsAlias ? added.aliases(ts::Aliasing::Unknown) : added;
}

void addGraphPass(const PassAllocatorFunction &create) {
  std::string flag = create()->getArgument().str();
  if (flag.starts_with("kiln-"))
    throw std::invalid_argument("its pass '" + flag + "' has a name that is kept for Kiln's own");
  if (!flag.empty())
    registerPass(create);
  graphPasses.push_back({create});
}

PluginFlag::PluginFlag(llvm::cl::OptionCategory &category)
    : paths("plugin", llvm::cl::cat(category), llvm::cl::value_desc("file.so"),
            llvm::cl::desc(
                "Load a library that adds operators, passes or an accelerator (repeatable)")),
      externs("extern", llvm::cl::cat(category), llvm::cl::value_desc("SCHEMA = SYMBOL like ARG"),
              llvm::cl::desc("A custom operator is this C function (repeatable)")) {}

llvm::Error PluginFlag::load(int argc, char **argv) const {
  for (const std::string &path : valuesOfFlag(ArrayRef(argv, argc), paths.ArgStr))
    if (llvm::Error error = loadPlugin(path))
      return error;
  for (const std::string &declaration : valuesOfFlag(ArrayRef(argv, argc), externs.ArgStr))
    if (llvm::Error error = addExternOperator(declaration))
      return error;
  return llvm::Error::success();
}

PassFlags::PassFlags(llvm::cl::OptionCategory &category) {
  for (auto [index, added] : llvm::enumerate(graphPasses)) {
    std::unique_ptr<Pass> pass = added.create();
    // A flag keeps only references to its texts.
    StringRef name = texts.save(pass->getArgument());
    if (!name.empty() && !llvm::cl::getRegisteredOptions().contains(name))
      flags.try_emplace(index, name, llvm::cl::cat(category), llvm::cl::ValueOptional,
                        llvm::cl::value_desc("options"),
                        llvm::cl::desc(texts.save(pass->getDescription())));
  }
}

llvm::Error PassFlags::read() const {
  for (const auto &[index, flag] : flags) {
    graphPasses[index].options = StringRef(llvm::join(flag, " ")).trim();
    if (llvm::Error error = configure(graphPasses[index]).takeError())
      return error;
  }
  return llvm::Error::success();
}

ArrayRef<std::string> addedSchemas() { return schemas; }

void appendAddedPasses(OpPassManager &passes) {
  passes.setNesting(OpPassManager::Nesting::Implicit);
  for (const AddedPass &added : graphPasses)
    passes.addPass(llvm::cantFail(configure(added)));
}

} // namespace kiln
