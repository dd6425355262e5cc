#include "lib/Compiler/Cuda/GpuCode.h"

#include "lib/Compiler/Cuda/CudaToolkit.h"
#include "lib/Compiler/Cuda/Simulation.h"
#include "lib/Compiler/MachineCode.h"
#include "passes/targets/cuda/Passes.h"

#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Module.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;

namespace kiln {
namespace {

/// Masked accesses are split first, so that the simulator sees each access that the GPU makes.
constexpr StringLiteral kOptimizations =
    "function(early-cse,scalarize-masked-mem-intrin,infer-address-spaces,"
    "instcombine<no-verify-fixpoint>,simplifycfg,correlated-propagation,reassociate,"
    "loop-mssa(loop-rotate,licm),early-cse,instcombine<no-verify-fixpoint>,simplifycfg)";
constexpr StringLiteral kAfterLibdevice =
    "nvvm-reflect,function(simplifycfg),cgscc(inline),"
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg),globaldce";

std::unique_ptr<llvm::TargetMachine> createMachine(cuda::TargetAttr target) {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  // Addresses in shared memory then take one register. The back end has no other switch for it.
  llvm::cl::getRegisteredOptions()["nvptx-short-ptr"]->addOccurrence(0, "nvptx-short-ptr", "true");
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string error;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, target.architecture(),
                                "+ptx" + std::to_string(target.ptxVersion()), {}, std::nullopt));
}

/// The kernels as optimised LLVM IR. They call C's maths functions by name.
class GpuModule {
public:
  static std::unique_ptr<GpuModule> of(ModuleOp source) {
    auto result = std::make_unique<GpuModule>();
    result->target = cast<cuda::TargetAttr>(exec::targetOf(source));
    result->machine = createMachine(result->target);
    result->module =
        translateModuleToLLVMIR(source.lookupSymbol(program::kGpuModule), result->context, "kiln");
    if (!result->module)
      return nullptr;
    result->adopt(*result->module);
    optimize(*result->module, *result->machine, kOptimizations);
    return result;
  }

  llvm::Expected<std::string> toText() { return emitCode(*module, *machine, CodeForm::LlvmIr); }

  llvm::Expected<std::string> toPtx() {
    if (llvm::Error error = linkLibdevice())
      return error;
    return emitCode(*module, *machine, CodeForm::Assembly);
  }

  cuda::TargetAttr target;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module;

private:
  void adopt(llvm::Module &other) const {
    other.setTargetTriple(machine->getTargetTriple());
    other.setDataLayout(machine->createDataLayout());
  }

  llvm::Error linkLibdevice() {
    auto isMissing = [](const llvm::Function &function) {
      return function.isDeclaration() && !function.isIntrinsic() && !function.use_empty();
    };
    if (llvm::none_of(*module, isMissing))
      return llvm::Error::success();
    for (llvm::Function &function : llvm::make_filter_range(*module, isMissing))
      function.setName("__nv_" + function.getName());

    llvm::Expected<std::string> path = findLibdevice();
    if (!path)
      return path.takeError();
    llvm::SMDiagnostic problem;
    std::unique_ptr<llvm::Module> library = llvm::getLazyIRFileModule(*path, problem, context);
    if (!library)
      return llvm::createStringError("cannot read " + *path + ": " + problem.getMessage());
    adopt(*library);
    if (llvm::Linker::linkModules(*module, std::move(library), llvm::Linker::LinkOnlyNeeded))
      return llvm::createStringError("cannot link " + *path);
    for (llvm::GlobalValue &value : module->global_values())
      if (auto *function = dyn_cast<llvm::Function>(&value);
          !value.isDeclaration() &&
          (!function || function->getCallingConv() != llvm::CallingConv::PTX_Kernel))
        value.setLinkage(llvm::GlobalValue::InternalLinkage);
    optimize(*module, *machine, kAfterLibdevice);
    if (auto missing = llvm::find_if(*module, isMissing); missing != module->end())
      return llvm::createStringError(*path + " has no " + missing->getName());
    return llvm::Error::success();
  }

  std::unique_ptr<llvm::TargetMachine> machine;
};

FailureOr<std::string> report(ModuleOp module, llvm::Expected<std::string> code) {
  if (!code)
    return emitError(UnknownLoc::get(module.getContext()), toString(code.takeError()));
  return std::move(*code);
}

llvm::Expected<std::string> compileBinary(GpuModule &kernels, std::string &ptx) {
  if (kernels.target.getSimulated()) {
    if (llvm::Error error = retargetToSimulator(*kernels.module))
      return error;
    return generateCode(*kernels.module, kernels.target.getCpu(), CodeForm::SharedObject);
  }
  if (llvm::Error error = kernels.toPtx().moveInto(ptx))
    return error;
  return assemblePtx(ptx, kernels.target.architecture());
}

} // namespace

void registerGpuTranslations(DialectRegistry &registry) {
  registerGPUDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

FailureOr<std::string> generateGpuIr(ModuleOp module) {
  std::unique_ptr<GpuModule> kernels = GpuModule::of(module);
  if (!kernels)
    return failure();
  return report(module, kernels->toText());
}

FailureOr<std::string> generatePtx(ModuleOp module) {
  std::unique_ptr<GpuModule> kernels = GpuModule::of(module);
  if (!kernels)
    return failure();
  return report(module, kernels->toPtx());
}

std::unique_ptr<manifest::GpuT> packageGpuCode(ModuleOp module) {
  std::unique_ptr<GpuModule> kernels = GpuModule::of(module);
  if (!kernels)
    return nullptr;
  auto gpu = std::make_unique<manifest::GpuT>();
  gpu->capability = kernels->target.getCapability();
  gpu->exact = kernels->target.getExact();
  FailureOr<std::string> binary = report(module, compileBinary(*kernels, gpu->ptx));
  if (failed(binary))
    return nullptr;
  gpu->binary.assign(binary->begin(), binary->end());
  for (auto entry :
       module->getAttrOfType<ArrayAttr>(program::kGpuKernels).getAsRange<DictionaryAttr>()) {
    manifest::GpuKernelT &kernel = *gpu->kernels.emplace_back(new manifest::GpuKernelT);
    kernel.name = entry.getAs<StringAttr>("name").str();
    kernel.parameters = entry.getAs<IntegerAttr>("parameters").getInt();
    kernel.threads = entry.getAs<IntegerAttr>("threads").getInt();
    kernel.shared_bytes = entry.getAs<IntegerAttr>("shared_bytes").getInt();
    kernel.overlaps = kernels->target.hasClusters();
    kernel.counts = entry.contains("counts");
  }
  return gpu;
}

} // namespace kiln
