#include "lib/Compiler/MachineCode.h"

#include "lib/Support/Files.h"
#include "lib/Support/HiddenFlags.h"
#include "passes/targets/common/Program.h"
#include "passes/targets/cpu/Architecture.h"

#include "lld/Common/Driver.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Operator.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Target/TargetMachine.h"

LLD_HAS_DRIVER(elf)

namespace kiln {
namespace {

/// A baseline fuses no multiply with an add, so weights are prepared alike on every architecture.
bool roundsProducts(cpu::TargetAttr target) {
  return target == mlir::cast<cpu::TargetAttr>(target.host());
}

std::unique_ptr<llvm::TargetMachine> createMachine(cpu::TargetAttr target) {
  const cpu::Architecture &architecture = cpu::architectureOf(target);
  architecture.initializeLlvm();
  llvm::Triple triple(architecture.triple());
  std::string error;
  // The features are spelled out, so that the code needs no more than the artifact says.
  auto features = llvm::map_range(target.getFeatures().getAsValueRange<mlir::StringAttr>(),
                                  [](llvm::StringRef name) { return "+" + name.str(); });
  llvm::TargetOptions options;
  if (roundsProducts(target))
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, architecture.genericCpu(), llvm::join(features, ","),
                                options, llvm::Reloc::PIC_));
}

void setAttributes(llvm::Module &module, cpu::TargetAttr target) {
  for (llvm::Function &function : module) {
    function.setDoesNotThrow();
    if (function.isDeclaration())
      continue;
    if (roundsProducts(target))
      for (llvm::Instruction &instruction : llvm::instructions(function))
        if (llvm::isa<llvm::FPMathOperator>(instruction))
          instruction.setHasAllowContract(false);
    function.addFnAttr("tune-cpu", target.getTuning());
    function.addFnAttr("prefer-vector-width", std::to_string(8 * target.getVectorBytes()));
    // A tile is written once for all kernels, and wants every register to itself.
    function.addFnAttr(llvm::Attribute::NoInline);
    // Kernels keep their symbols, for profilers.
    if (!function.getName().starts_with("kiln_"))
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
  }
}

/// Loops come vectorised and unrolled, so a short list of clean-ups does as well as `-O3`, in a
/// fraction of its time.
constexpr llvm::StringLiteral kOptimizations =
    "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,reassociate,"
    "loop-mssa(loop-rotate,licm),early-cse,instcombine<no-verify-fixpoint>,simplifycfg)";

std::string generate(llvm::Module &module, llvm::TargetMachine &machine,
                     llvm::CodeGenFileType type) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  machine.addPassesToEmitFile(passes, stream, nullptr, type);
  passes.run(module);
  return bytes.str().str();
}

llvm::Error linkShared(const std::string &input, const std::string &output) {
  std::string messages;
  llvm::raw_string_ostream log(messages);
  const char *arguments[] = {"ld.lld",      "-shared",     "-z", "noexecstack",
                             "--threads=1", input.c_str(), "-o", output.c_str()};
  // lld resets every flag that it can find.
  HiddenFlags hidden;
  if (lld::lldMain(arguments, log, log, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    return llvm::createStringError("cannot link the generated code: " + messages);
  return llvm::Error::success();
}

} // namespace

mlir::ModuleOp codeOf(mlir::ModuleOp module, llvm::StringRef role) {
  for (mlir::ModuleOp nested : module.getOps<mlir::ModuleOp>())
    if (auto name = nested->getAttrOfType<mlir::StringAttr>(program::kRole); name && name == role)
      return nested;
  return nullptr;
}

void optimize(llvm::Module &module, llvm::TargetMachine &machine, llvm::StringRef pipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

llvm::Expected<std::string> convertThroughFiles(
    llvm::StringRef contents,
    llvm::function_ref<llvm::Error(const std::string &, const std::string &)> tool) {
  llvm::SmallString<128> input;
  llvm::SmallString<128> output;
  for (llvm::SmallString<128> *path : {&input, &output})
    if (std::error_code error = llvm::sys::fs::createTemporaryFile("kiln", "o", *path))
      return writeError(*path, error.message());
  llvm::FileRemover removeInput(input);
  llvm::FileRemover removeOutput(output);
  if (llvm::Error error = writeFile(input, contents))
    return error;
  // lld crashes when the disk fills up, so a trial write finds that out first.
  constexpr size_t kHeadersAndPadding = 16 << 10;
  for (size_t size : {2 * contents.size() + kHeadersAndPadding, size_t{0}})
    if (llvm::Error error = writeFile(output, std::string(size, '\0')))
      return error;
  if (llvm::Error error = tool(input.c_str(), output.c_str()))
    return error;
  auto converted = llvm::MemoryBuffer::getFile(output);
  if (!converted)
    return llvm::errorCodeToError(converted.getError());
  return (*converted)->getBuffer().str();
}

llvm::Expected<std::string> emitCode(llvm::Module &module, llvm::TargetMachine &machine,
                                     CodeForm form) {
  if (form == CodeForm::LlvmIr) {
    std::string text;
    llvm::raw_string_ostream(text) << module;
    return text;
  }
  if (form == CodeForm::Assembly)
    return generate(module, machine, llvm::CodeGenFileType::AssemblyFile);
  return convertThroughFiles(generate(module, machine, llvm::CodeGenFileType::ObjectFile),
                             linkShared);
}

llvm::Expected<std::string> generateCode(llvm::Module &module, cpu::TargetAttr target,
                                         CodeForm form) {
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(target);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  setAttributes(module, target);
  optimize(module, *machine, kOptimizations);
  return emitCode(module, *machine, form);
}

mlir::FailureOr<std::string> generateCode(mlir::ModuleOp source, cpu::TargetAttr target,
                                          CodeForm form) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module = mlir::translateModuleToLLVMIR(source, context, "kiln");
  if (!module)
    return mlir::failure();
  llvm::Expected<std::string> code = generateCode(*module, target, form);
  if (!code)
    return source.emitError(toString(code.takeError()));
  return std::move(*code);
}

} // namespace kiln
