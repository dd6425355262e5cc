#include "kiln/compiler.h"

#include "dialects/kiln/Diagnostics.h"
#include "lib/Driver/Job.h"
#include "lib/Import/Import.h"
#include "lib/Support/HiddenFlags.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/ScopeExit.h"

#include <mutex>

using namespace mlir;
namespace cl = llvm::cl;
using llvm::createStringError;

namespace kiln {
namespace {

/// LLVM's own parser renames the program, and has flags that end the process.
llvm::Error setFlags(ArrayRef<std::string> words) {
  auto &known = cl::getRegisteredOptions();
  for (size_t position = 0; position < words.size(); ++position) {
    StringRef word = words[position];
    auto [name, value] = word.split('=');
    cl::Option *flag = name.starts_with("-") ? known.lookup(name.ltrim('-')) : nullptr;
    if (!flag) {
      auto names = llvm::map_to_vector(known, [](auto &entry) { return "--" + entry.first.str(); });
      return createStringError("unknown flag '" + name + "'" + didYouMean(name, names));
    }
    if (name == word && flag->getValueExpectedFlag() == cl::ValueRequired) {
      if (++position == words.size())
        return createStringError(name + " needs a value");
      value = words[position];
    }
    if (cl::ProvidePositionalOption(flag, value, static_cast<int>(position)))
      return createStringError("'" + value + "' is not a value of " + name);
  }
  return llvm::Error::success();
}

llvm::Expected<Job> readJob(StringRef model, StringRef output, std::vector<std::string> words) {
  if (output.empty())
    return createStringError("no output file is given");
  static cl::OptionCategory category("Kiln's compiler");
  HiddenFlags hidden;
  JobFlags flags(category);
  SmallVector<char *> arguments{nullptr};
  for (std::string &word : words)
    arguments.push_back(word.data());
  if (llvm::Error error = flags.loadPlugins(static_cast<int>(arguments.size()), arguments.data()))
    return error;
  if (llvm::Error error = setFlags(words))
    return error;
  return flags.read(model, output);
}

CompileResult runJob(StringRef model, StringRef output, ArrayRef<std::string> flags,
                     MLIRContext &context, function_ref<OwningOpRef<ModuleOp>(const Job &)> load) {
  // Neither the table of flags nor the linker can serve two at once.
  static std::mutex turn;
  std::scoped_lock lock(turn);
  CompileResult result;
  llvm::raw_string_ostream messages(result.messages);
  DiagnosticPrinter printer(&context, messages);
  try {
    llvm::Expected<Job> job = readJob(model, output, flags);
    DialectRegistry registry;
    registerCompilerDialects(registry);
    context.appendDialectRegistry(registry);
    if (!job)
      emitError(UnknownLoc::get(&context), toString(job.takeError()));
    else if (OwningOpRef<ModuleOp> module = load(*job))
      result.succeeded = succeeded(job->run(*module));
  } catch (const std::exception &error) {
    emitError(UnknownLoc::get(&context), error.what());
  }
  return result;
}

} // namespace

CompileResult compileFile(StringRef model, StringRef output, ArrayRef<std::string> flags) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  return runJob(model, output, flags, context,
                [&](const Job &job) { return loadModel(model, job.import, context); });
}

CompileResult compileModule(ModuleOp module, StringRef output, ArrayRef<std::string> flags) {
  if (!module)
    return {.messages = "error: the module is null\n"};
  MLIRContext &context = *module.getContext();
  llvm::scope_exit restore([&context, hadThreads = context.isMultithreadingEnabled(),
                            printedOps = context.shouldPrintOpOnDiagnostic()] {
    context.enableMultithreading(hadThreads);
    context.printOpOnDiagnostic(printedOps);
  });
  context.disableMultithreading();
  return runJob("", output, flags, context, [&](const Job &job) {
    return succeeded(verify(module)) ? adoptIR(module.clone(), job.import) : nullptr;
  });
}

} // namespace kiln
